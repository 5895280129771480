load("@rules_cc//cc:defs.bzl", "cc_binary")
load("//tools:defs.bzl", "tf_custom_op_library")

package(default_testonly = True)

_LIBRARIES = {
    "cos_kernel.so": [
        "OP=Cos",
        "RESULT=0",
    ],
    "cos_op.so": [
        "OP=Cos",
        "DECLARE",
    ],
    "double_kernel.so": [
        "OP=Number",
        "RESULT=4",
        "KERNEL='TypeConstraint<double>(\"T\")'",
    ],
    "kernel.so": [
        "OP=Number",
        "RESULT=2",
    ],
    "op.so": [
        "OP=Number",
        "DECLARE",
    ],
    "override.so": [
        "OP=Number",
        "RESULT=3",
        "KERNEL=Priority(1)",
    ],
    "whole.so": [
        "OP=Number",
        "DECLARE",
        "RESULT=1",
    ],
}

[
    tf_custom_op_library(
        name = name,
        srcs = ["constant.cc"],
        copts = ["-DTEST_" + macro for macro in macros],
    )
    for name, macros in _LIBRARIES.items()
]

tf_custom_op_library(
    name = "dependent.so",
    srcs = [
        "constant.cc",
        ":whole.so",
    ],
    copts = [
        "-DTEST_OP=Dependent",
        "-DTEST_DECLARE",
        "-DTEST_RESULT=5",
    ],
)

cc_binary(
    name = "aborts.so",
    srcs = ["aborts.cc"],
    linkshared = True,
)

filegroup(
    name = "testdata",
    data = _LIBRARIES.keys() + [
        "aborts.so",
        "dependent.so",
    ],
    visibility = ["//python/tests:__subpackages__"],
)

tf_custom_op_library(
    name = "planted.so",
    srcs = ["planted.cc"],
)

filegroup(
    name = "planted",
    data = [
        "planted.so",
        "planted_gradients.py",
    ],
    visibility = ["//python/tests:__subpackages__"],
)

tf_custom_op_library(
    name = "overflow.so",
    srcs = ["overflow.cc"],
    visibility = ["//python/tests:__pkg__"],
)
