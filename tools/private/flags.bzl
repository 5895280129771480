"""Compiler flags. Their source is python/tf_opkit/_toolchain/plan.py."""

load("@opkit_tensorflow//:facts.bzl", "FACTS")

visibility("//tools/...")

STANDARD = FACTS["target"]["standard"]

# Kernels are optimised in Bazel's default mode too, whatever the workspace.
OPTIMIZE = select({
    Label("//tools/private:dbg"): [],
    "//conditions:default": FACTS["plan"]["optimize"],
})

# These follow the user's flags, and so win. Bazel does not notice a compiler that
# is upgraded in place, so its fingerprint is part of the command line.
FINAL_COPTS = FACTS["plan"]["final_flags"] + [
    "-DOPKIT_COMPILER_" + FACTS["fingerprint"],
]

OP_COPTS = OPTIMIZE + FINAL_COPTS

def tf_copts():
    """Returns `copts` for a plain C++ target that includes TensorFlow."""
    return OP_COPTS + [STANDARD]
