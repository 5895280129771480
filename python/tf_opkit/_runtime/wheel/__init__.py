"""Finds and loads a wheel's binaries. In a wheel's own copy, `fallback` starts that."""
