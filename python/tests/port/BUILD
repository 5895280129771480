load("@rules_python//python:defs.bzl", "py_library")
load("//tools:defs.bzl", "tf_py_test")

py_library(
    name = "library",
    testonly = True,
    srcs = ["library.py"],
    visibility = ["//python/tests:__pkg__"],
    deps = [
        "//python/tests:support",
        "//python/tf_opkit:cli",
    ],
)

[
    tf_py_test(
        name = name,
        srcs = [name + ".py"],
        tags = ["noasan"],
        deps = [":library"],
    )
    for name in [
        "bazel_test",
        "command_test",
        "python_test",
        "scripts_test",
    ]
]
