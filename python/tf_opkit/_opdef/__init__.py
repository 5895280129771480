"""OpDefs and KernelDefs, and what follows from them. Standard library only."""
