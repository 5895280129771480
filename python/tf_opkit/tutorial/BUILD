load("//tools:defs.bzl", "tf_custom_op_py_library")

tf_custom_op_py_library(
    name = "tutorial",
    srcs = glob(["*.py"]),
    data = glob(["*.pyi"]),
    dso = [
        "//tf_ops/tutorial/add1:add1.so",
        "//tf_ops/tutorial/custom_add:custom_add.so",
    ],
    visibility = ["//visibility:public"],
)
