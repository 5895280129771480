load("//tools:defs.bzl", "tf_custom_op_library")

exports_files(["swiglu.cc"])

tf_custom_op_library(
    name = "swiglu.so",
    srcs = ["swiglu.cc"],
    gpu_srcs = ["swiglu.cc"],
    portable = True,
    visibility = ["//visibility:public"],
)
