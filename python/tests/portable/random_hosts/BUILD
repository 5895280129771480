load("@rules_python//python:defs.bzl", "py_library")
load("//tools:defs.bzl", "tf_py_test")

py_library(
    name = "library",
    testonly = True,
    srcs = glob(
        ["*.py"],
        exclude = ["*_test.py"],
    ),
    data = ["//tf_ops/portable/xla:xla.so"],
    visibility = ["//python/tests:__pkg__"],
    deps = [
        "//python/tests:support",
        "//python/tf_opkit:cli",
    ],
)

tf_py_test(
    name = "random_hosts_test",
    size = "medium",
    srcs = ["random_hosts_test.py"],
    tags = ["noasan"],
    deps = [":library"],
)
