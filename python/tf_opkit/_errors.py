"""The exceptions that users see."""


class OpLibraryError(Exception):
  """An op library cannot be loaded. The process is as it was before."""

  __module__ = "tf_opkit"


class BuildError(OpLibraryError):
  """An op library cannot be built."""

  __module__ = "tf_opkit"
