load("//tools:defs.bzl", "tf_custom_op_library")

# A program that runs portable ops under jit_compile=True needs it in its `data`.
tf_custom_op_library(
    name = "xla.so",
    srcs = ["bridge_xla.cc"],
    visibility = ["//visibility:public"],
    deps = [
        "//tf_ops/portable",
        "//third_party/tensorflow:tensorflow_cc",
    ],
)
