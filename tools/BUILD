load("@rules_python//python:defs.bzl", "py_binary")

exports_files([
    "asan",
    "bazel",
])

py_binary(
    name = "compile_commands",
    srcs = ["compile_commands.py"],
    visibility = ["//visibility:public"],
)

py_binary(
    name = "opkit_wheel",
    srcs = ["opkit_wheel.py"],
    visibility = ["//:__subpackages__"],
    deps = ["//python/tf_opkit"],
)
