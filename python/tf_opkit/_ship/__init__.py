"""Builds wheels under hatchling.

The `hook` reads a project's `settings`, builds the `binaries`, and adds their
`sources`. `vendoring` adds other shared libraries, and `editable` serves
`pip install -e`. `op_module` adds the Python files, for CMake and Bazel too.
"""
