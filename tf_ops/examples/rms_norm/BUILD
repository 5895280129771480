load("//tools:defs.bzl", "tf_custom_op_library")

exports_files(["rms_norm.cc"])

tf_custom_op_library(
    name = "rms_norm.so",
    srcs = ["rms_norm.cc"],
    gpu_srcs = ["rms_norm.cc"],
    portable = True,
    visibility = ["//visibility:public"],
)
