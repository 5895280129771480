load("//tools:defs.bzl", "tf_custom_op_library")

tf_custom_op_library(
    name = "add1.so",
    srcs = [
        "add1_kernel.cc",
        "add1_op.cc",
        "add1_xla.cc",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//tf_ops/common:elementwise",
        "//tf_ops/common:wrapping_add",
        "//third_party/tensorflow:tensorflow_cc",
    ],
)
