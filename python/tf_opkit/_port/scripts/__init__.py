"""Reads Makefiles and shell scripts, without running them, for what they build."""
