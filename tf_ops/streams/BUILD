load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools:defs.bzl", "tf_copts")
load("//tools:internal.bzl", "cuda_test")

# For `load_sources` in a Bazel program.
filegroup(
    name = "files",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = ["*_test.cu.cc"],
    ),
    visibility = ["//python/tf_opkit:__pkg__"],
)

cc_library(
    name = "op_streams",
    testonly = True,
    hdrs = ["op_streams.h"],
    visibility = ["//python/tests/simulator:__pkg__"],
)

# The CUDA runtime, with the default stream ordered with the ops' streams.
cc_library(
    name = "default_stream",
    srcs = [
        "default_stream.cc",
        "imports.h",
        "op_streams.cc",
        "other_binaries.cc",
    ],
    hdrs = ["op_streams.h"],
    copts = [
        "-O2",
        "-std=c++17",
    ],
    linkopts = ["-ldl"],
    linkstatic = True,
    tags = ["manual"],
    visibility = ["//third_party/cuda:__pkg__"],
    deps = ["//third_party/cuda:plain_runtime"],
)

cc_library(
    name = "tensorflow_streams",
    srcs = ["tensorflow_streams.cc"],
    copts = tf_copts(),
    linkopts = ["-ldl"],
    linkstatic = True,
    tags = ["manual"],
    visibility = ["//visibility:public"],
    deps = ["//third_party/tensorflow:framework"],
    alwayslink = True,
)

cuda_test(
    name = "default_stream_test",
    size = "medium",
    srcs = [
        "default_stream_test.cu.cc",
        "op_streams.h",
    ],
)
