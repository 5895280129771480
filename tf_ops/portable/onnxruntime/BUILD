load("//tools:defs.bzl", "tf_custom_op_library")

# The adapter for ONNX Runtime.
# A program that lacks it in its `data` compiles it when it is first needed.
tf_custom_op_library(
    name = "onnxruntime.so",
    srcs = [":sources"],
    portable = True,
    visibility = ["//visibility:public"],
)

filegroup(
    name = "sources",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    visibility = ["//tf_ops/portable:__pkg__"],
)
