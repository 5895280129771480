load("//tools:defs.bzl", "tf_custom_op_library")

# The adapter for LiteRT.
# A program that lacks it in its `data` compiles it when it is first needed.
tf_custom_op_library(
    name = "litert.so",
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
