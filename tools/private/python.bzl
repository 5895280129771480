"""Python libraries and tests that use custom ops."""

load("@opkit_toolchains//:rules_python.bzl", "PRECOMPILES")
load("@rules_python//python:defs.bzl", "py_library", "py_test")
load(":op_module.bzl", "op_modules")
load(":test_main.bzl", "test_main")
load(":toolchain.bzl", "LOCAL")

visibility("//tools/...")

_TF_OPKIT = Label("//python/tf_opkit")

# These choose among builds of TensorFlow itself. The wheel is already built.
_IGNORED_TEST_ARGS = [
    "additional_visibility",
    "grpc_enabled",
    "kernels",
    "tfrt_enabled",
    "xla_enable_strict_auto_jit",
    "xla_enabled",
    "xla_tags",
]

def _with_opkit(name, deps, testonly):
    # Depend on tf_opkit through an extra library, so that `deps` may list it too
    # without a duplicate label.
    py_library(
        name = name + "_opkit_deps",
        deps = [_TF_OPKIT],
        tags = ["manual"],
        testonly = testonly,
        visibility = ["//visibility:private"],
    )
    return deps + [name + "_opkit_deps"]

def tf_cuda_tests_tags():
    """Returns the tags of a test that needs a GPU."""
    return ["gpu", "requires-gpu"]

# buildifier: disable=unused-variable
def tf_custom_op_py_library(name, srcs = [], dso = [], kernels = [], deps = [], data = [], modules = [], **kwargs):
    """A `py_library` that wraps op libraries. It can import TensorFlow and tf_opkit.

    Args:
      name: The target's name.
      srcs: Python sources.
      dso: The `tf_custom_op_library` targets that the sources load.
      kernels: Ignored, as in TensorFlow's open-source build.
      deps: Other Python libraries.
      data: Other files needed at run time.
      modules: `tf_custom_op_library` targets to import instead: `x.so` becomes the
        module `x` of this package, with a function for each op.
      **kwargs: Passed to `py_library`.
    """
    if type(srcs) == "list" and type(dso) == "list":
        for library in dso:
            stem = str(library).removeprefix(":").removesuffix(".so")
            if str(library).endswith(".so") and (stem + ".py" in srcs or ":{}.py".format(stem) in srcs):
                fail("{0}.so would hide {0}.py, as Python imports a .so file first. Name it _{0}.so.".format(stem))
    if modules:
        op_modules(
            name = name + "_opkit_modules",
            libraries = modules,
            tags = ["manual"],
            testonly = kwargs.get("testonly"),
            visibility = ["//visibility:private"],
        )
        data = data + [name + "_opkit_modules"]
    py_library(
        name = name,
        srcs = srcs,
        data = data + dso,
        deps = _with_opkit(name, deps, kwargs.get("testonly")),
        **kwargs
    )

def tf_py_test(name, srcs, deps = [], additional_deps = [], main = None, tags = [], **kwargs):
    """A `py_test` that can import TensorFlow, tf_opkit, NumPy and absl.

    If Bazel chooses a Python without TensorFlow, the test restarts in the Python that
    the ops were built for.

    Args:
      name: The target's name.
      srcs: Python sources.
      deps: Other Python libraries.
      additional_deps: TensorFlow's older name for `deps`.
      main: The file to run; `name.py` by default.
      tags: The test's tags. `no-remote` is added.
      **kwargs: Passed to `py_test`, except for arguments that only configure
        TensorFlow's own build.
    """
    if PRECOMPILES:
        # Otherwise two targets with the same source and different tags would have
        # conflicting actions.
        kwargs.setdefault("precompile", "disabled")
    if not kwargs.get("main_module"):
        test_main(
            name = name + "_opkit_main",
            srcs = srcs,
            default = name + ".py",
            main = main,
            out = name + "_opkit_main.py",
            tags = ["manual"],
            testonly = True,
            visibility = ["//visibility:private"],
        )
        main = name + "_opkit_main.py"
        srcs = srcs + [main]
    py_test(
        name = name,
        srcs = srcs,
        main = main,
        tags = depset((tags or []) + [LOCAL]).to_list(),
        deps = _with_opkit(name, deps + additional_deps, True),
        **{key: value for key, value in kwargs.items() if key not in _IGNORED_TEST_ARGS}
    )

def cuda_py_test(name, srcs, main = None, tags = [], env = {}, **kwargs):
    """Runs one test file twice. It creates:

    * `name`: a `tf_py_test` that sees no GPU.
    * `name_gpu`: the same with `tf_cuda_tests_tags()`, run by `--config=gpu`. On the
      simulated GPU, it fails if it loads custom GPU kernels and runs none.

    Args:
      name: The CPU test's name.
      srcs: Python sources.
      main: The file to run; `name.py` by default.
      tags: Tags of both tests. With `no_gpu`, only the CPU test is created.
      env: Environment variables of both tests.
      **kwargs: Passed to `tf_py_test`.
    """
    kwargs = dict(kwargs, srcs = srcs, main = main or name + ".py")
    gpu_tags = tf_cuda_tests_tags()
    tags = [tag for tag in tags if tag not in gpu_tags]
    tf_py_test(name = name, tags = tags, env = env | {"CUDA_VISIBLE_DEVICES": "-1"}, **kwargs)
    if "no_gpu" not in tags:
        # Otherwise one test would take most of the GPU's memory, and the others would
        # fail.
        shared = {"TF_FORCE_GPU_ALLOW_GROWTH": "true"}
        shared["_OPKIT_GPU_VARIANT"] = "1"  # For startup/_opkit_gpu.py.
        tf_py_test(name = name + "_gpu", tags = tags + gpu_tags, env = shared | env, **kwargs)
