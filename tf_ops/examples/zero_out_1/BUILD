load("//tools:defs.bzl", "tf_custom_op_library")

tf_custom_op_library(
    name = "zero_out_1.so",
    srcs = [
        "zero_out_kernel.cc",
        "zero_out_op.cc",
    ],
    visibility = ["//visibility:public"],
)
