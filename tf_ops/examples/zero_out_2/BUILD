load("//tools:defs.bzl", "tf_custom_op_library")

tf_custom_op_library(
    name = "zero_out_2.so",
    srcs = [
        "zero_out_kernel.cc",
        "zero_out_op.cc",
        "zero_out_xla.cc",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//tf_ops/common:elementwise",
        "//third_party/tensorflow:tensorflow_cc",
    ],
)
