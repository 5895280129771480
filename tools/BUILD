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
