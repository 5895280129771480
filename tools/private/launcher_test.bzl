"""This repository's tests of CUDA code that need no TensorFlow."""

load("@rules_cc//cc:defs.bzl", "cc_test")
load(":cuda.bzl", "cuda_objects", "if_cuda", "if_simulated")
load(":python.bzl", "tf_cuda_tests_tags")

visibility("//tools/...")

def cuda_test(name, srcs, deps = [], nvcc_opts = [], size = "small", only_simulated = False):
    """A program of CUDA sources, which runs on a real or the simulated GPU."""
    if_possible = if_simulated if only_simulated else if_cuda
    cuda_objects(
        name = name + "_objects",
        testonly = True,
        srcs = srcs,
        nvcc_opts = nvcc_opts,
        tags = ["manual"],
        deps = deps + ["//tf_ops/common:launch_testing"],
    )
    cc_test(
        name = name,
        size = size,
        srcs = if_cuda([name + "_objects"]),
        tags = tf_cuda_tests_tags(),
        target_compatible_with = if_possible([], ["@platforms//:incompatible"]),
        deps = if_cuda(["//third_party/cuda:runtime"]) + if_simulated(["//python/tf_opkit/_simulator:runtime"]),
    )

def cuda_launcher_test(name):
    """For the name `x_test`, tests x.cu.cc with x_test.cu.cc."""
    launcher = name.removesuffix("_test")
    cuda_test(
        name = name,
        srcs = [launcher + ".cu.cc", launcher + ".h", name + ".cu.cc"],
        deps = ["//tf_ops/common:cuda", "//tf_ops/common:wrapping_add"],
    )
