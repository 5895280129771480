"""What a WORKSPACE file calls to use TF OpKit."""

load("//third_party:repositories.bzl", "repositories")
load("//third_party/offline_rules:repository.bzl", "STAND_INS", "stand_in")

# buildifier: disable=unnamed-macro
def opkit_workspace(python = None):
    """Finds TensorFlow and CUDA, and runs Python targets on TensorFlow's Python.

    Args:
      python: The interpreter to use if PYTHON_BIN_PATH is not set. By default, TF OpKit
        creates a private virtual environment.
    """
    repositories(python, bzlmod = False)
    native.register_toolchains("@opkit_toolchains//:all")

# buildifier: disable=unnamed-macro
def opkit_offline_rules():
    """Defines offline replacements for the rule sets that Bazel would download.

    A rule set that the WORKSPACE has already declared is kept.
    """
    for name in STAND_INS:
        if not native.existing_rule(name):
            stand_in(name = name, rule_set = name)
