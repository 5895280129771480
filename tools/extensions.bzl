"""What a MODULE.bazel file uses, if it cannot have `bazel_dep(name = "opkit")`."""

load("//third_party:repositories.bzl", "repositories")

def opkit_extension(python = None):
    """Returns a module extension that does what `opkit_workspace` does.

    Args:
      python: The interpreter to use if PYTHON_BIN_PATH is not set. By default, TF OpKit
        creates a private virtual environment.
    """

    def implementation(ctx):
        repositories(python, bzlmod = True)

        # This keeps machine-specific paths out of the lock file.
        return ctx.extension_metadata(reproducible = True)

    return module_extension(implementation)

opkit = opkit_extension()
