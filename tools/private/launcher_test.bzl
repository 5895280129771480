"""Tests of this repository's CUDA launchers."""

load("@rules_cc//cc:defs.bzl", "cc_test")
load(":cuda.bzl", "cuda_objects", "if_cuda")
load(":python.bzl", "tf_cuda_tests_tags")

visibility("//tools/...")

def cuda_launcher_test(name):
    """For the name `x_test`, tests x.cu.cc with x_test.cu.cc. Needs a GPU to run."""
    launcher = name.removesuffix("_test")
    cuda_objects(
        name = name + "_objects",
        testonly = True,
        srcs = [launcher + ".cu.cc", launcher + ".h", name + ".cu.cc"],
        tags = ["manual"],
        deps = [
            "//tf_ops/common:cuda",
            "//tf_ops/common:launch_testing",
            "//tf_ops/common:wrapping_add",
        ],
    )
    cc_test(
        name = name,
        size = "small",
        srcs = if_cuda([name + "_objects"]),
        tags = tf_cuda_tests_tags(),
        target_compatible_with = if_cuda([], ["@platforms//:incompatible"]),
        deps = if_cuda(["//third_party/cuda:runtime"]),
    )
