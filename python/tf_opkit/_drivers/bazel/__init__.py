"""One module for each step that `tools/private/steps.py` runs, by its `main`."""
