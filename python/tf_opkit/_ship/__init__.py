"""Packs op libraries for other machines.

The `hook` reads a project's `settings`, gets each of the `tensorflows`, builds the
`binaries`, and lays them out by `packing`. `manylinux` finds the tag, and `vendoring`
adds other shared libraries. `editable` serves `pip install -e`. Bazel's wheels come
from `wheel_file`, which like `manylinux` needs only the standard library.
"""
