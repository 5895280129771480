"""Compiler flags. Their source is python/tf_opkit/_toolchain/flags.py."""

load(":toolchain.bzl", "info")

visibility("//tools/...")

# A macro runs before any toolchain is resolved, so tf_copts() needs its own copy of the
# flags. It fails if they differ from the build plan's.
_OPTIMIZE = ["-O2", "-ftree-vectorize", "-fno-trapping-math", "-fno-math-errno"]
_OTHERS = [
    "-U_GLIBCXX_USE_CXX11_ABI",
    "-D_GLIBCXX_USE_CXX11_ABI=1",
    "-UEIGEN_MAX_ALIGN_BYTES",
    "-DEIGEN_MAX_ALIGN_BYTES=64",
    "-UNDEBUG",
    "-DNDEBUG",
    "-U__SANITIZE_ADDRESS__",
    "-Daddress_sanitizer=opkit_hidden",
    "-fno-sanitize=vptr,null,nonnull-attribute,returns-nonnull-attribute",
    "-std=c++17",
]
USUAL_FLAGS = _OPTIMIZE + _OTHERS

def optimize(ctx):
    """Returns a rule's flags. Kernels are optimised in Bazel's default mode too."""
    return [] if ctx.var["COMPILATION_MODE"] == "dbg" else info(ctx)["plan"]["optimize"]

def tf_copts():
    """Returns `copts` for a plain C++ target that includes TensorFlow."""
    return select({
        Label("//tools/private:dbg"): [],
        "//conditions:default": _OPTIMIZE,
    }) + select(
        {Label("//tools/private:usual_flags"): _OTHERS},
        no_match_error = "This TensorFlow was built with other flags than tf_copts() knows. Update TF " +
                         "OpKit, or replace tf_copts() with the output of tf.sysconfig.get_compile_flags()",
    )
