"""The checker's main process, which chooses calls and runs none."""
