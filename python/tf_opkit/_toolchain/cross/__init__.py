"""The plan of a cross-compile, and the files that it adds to a library."""
