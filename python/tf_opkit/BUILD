load("@rules_python//python:defs.bzl", "py_library")

py_library(
    name = "tf_opkit",
    srcs = glob(
        ["**/*.py"],
        exclude = [
            "_cli/**",
            "_workspace/**",
            "__main__.py",
        ],
    ),
    data = [
        "_check/guard.c",
        "py.typed",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//python/tf_opkit/_toolchain",
        "//third_party/tensorflow:tensorflow_py",
    ],
)

py_library(
    name = "cli",
    srcs = ["__main__.py"] + glob(["_cli/*.py"]),
    data = glob(["_cli/template/**"]) + [
        "//:.bazelrc",
        "//:.bazelversion",
        "//tools:bazel",
    ],
    visibility = ["//python/tests:__subpackages__"],
    deps = [":tf_opkit"],
)

exports_files(
    ["_demo.py"],
    visibility = ["//:__pkg__"],
)
