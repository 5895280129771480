# Which Python runs a target, and what it imports. Nothing here is compiled.

load("@opkit//tools:defs.bzl", "cuda_py_test", "tf_py_test")
load("@rules_python//python:defs.bzl", "py_library", "py_runtime", "py_runtime_pair", "py_test")

# TensorFlow's environment has a package of this name too.
py_library(
    name = "rival",
    srcs = ["rival/wrapt.py"],
    imports = ["rival"],
)

cuda_py_test(
    name = "path_test",
    srcs = ["path_test.py"],
    deps = [":rival"],
)

py_test(
    name = "plain_test",
    srcs = ["path_test.py"],
    main = "path_test.py",
    deps = [
        ":rival",
        "@opkit//third_party/tensorflow:tensorflow_py",
    ],
)

tf_py_test(
    name = "in/folder_test",
    srcs = select({"//conditions:default": ["path_test.py"]}),
    main = "path_test.py",
    deps = [":rival"],
)

py_test(
    name = "needs_no_op_test",
    srcs = ["needs_no_op_test.py"],
)

# A user's own toolchain, for --extra_toolchains. It runs $OTHER_PYTHON.
py_runtime(
    name = "runtime",
    interpreter = "other_python",
    python_version = "PY3",
)

py_runtime_pair(
    name = "runtimes",
    py3_runtime = ":runtime",
)

toolchain(
    name = "other",
    toolchain = ":runtimes",
    toolchain_type = "@bazel_tools//tools/python:toolchain_type",
)
