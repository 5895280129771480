load("@rules_python//python:defs.bzl", "py_library")

exports_files(
    ["__main__.py"],
    visibility = ["//tools/private:__pkg__"],
)

filegroup(
    name = "sources",
    srcs = glob(["*.py"]),
    visibility = ["//tools:__subpackages__"],
)

py_library(
    name = "_toolchain",
    srcs = [":sources"],
    imports = ["../.."],
    visibility = [
        "//python:__subpackages__",
        "//tools:__subpackages__",
    ],
)
