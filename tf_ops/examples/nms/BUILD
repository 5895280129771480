load("//tools:defs.bzl", "tf_custom_op_library")

tf_custom_op_library(
    name = "nms.so",
    srcs = ["nms.cc"],
    portable = True,
    visibility = ["//visibility:public"],
)
