load("//tools:defs.bzl", "tf_custom_op_library")
load("//tools:internal.bzl", "cuda_launcher_test")

tf_custom_op_library(
    name = "add_one.so",
    srcs = [
        "add_one_kernel.cc",
        "add_one_op.cc",
    ],
    gpu_srcs = [
        "add_one_launch.cu.cc",
        "add_one_launch.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//tf_ops/common:cuda",
        "//tf_ops/common:elementwise",
        "//tf_ops/common:wrapping_add",
    ],
)

cuda_launcher_test(name = "add_one_launch_test")
