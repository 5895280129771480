load("//tools:defs.bzl", "tf_custom_op_library")
load("//tools:internal.bzl", "cuda_launcher_test")

tf_custom_op_library(
    name = "custom_add.so",
    srcs = [
        "custom_add_kernel.cc",
        "custom_add_op.cc",
        "custom_add_shapes.h",
        "custom_add_xla.cc",
    ],
    gpu_srcs = [
        "custom_add_launch.cu.cc",
        "custom_add_launch.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//tf_ops/common:cuda",
        "//tf_ops/common:elementwise",
        "//tf_ops/common:wrapping_add",
        "//third_party/tensorflow:tensorflow_cc",
    ],
)

cuda_launcher_test(name = "custom_add_launch_test")
