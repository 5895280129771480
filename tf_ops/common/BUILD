load("@rules_cc//cc:defs.bzl", "cc_library", "cc_test")
load("//tools:defs.bzl", "tf_copts")

package(default_visibility = ["//tf_ops:__subpackages__"])

cc_library(
    name = "elementwise",
    hdrs = ["elementwise.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":intra_op",
        ":simd_map",
        "//tf_ops/portable:loops",
        "//third_party/tensorflow:framework",
    ],
)

cc_library(
    name = "loops",
    hdrs = ["loops.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":intra_op",
        "//tf_ops/portable:loops",
        "//third_party/tensorflow:framework",
    ],
)

cc_library(
    name = "intra_op",
    hdrs = ["intra_op.h"],
    deps = [
        "//tf_ops/portable:loops",
        "//third_party/tensorflow:framework",
    ],
)

cc_library(
    name = "simd_map",
    hdrs = ["simd_map.h"],
    deps = ["//tf_ops/portable:loops"],
)

cc_test(
    name = "simd_map_test",
    size = "small",
    srcs = ["simd_map_test.cc"],
    copts = tf_copts(),
    deps = [
        ":simd_map",
        ":wrapping_add",
    ],
)

cc_library(
    name = "wrapping_add",
    hdrs = ["wrapping_add.h"],
)

cc_library(
    name = "scalar",
    hdrs = ["scalar.h"],
)

cc_library(
    name = "wait",
    hdrs = ["wait.h"],
)

cc_library(
    name = "cuda",
    hdrs = [
        "cuda_map.cu.h",
        "cuda_status.h",
        "pack.h",
    ],
    visibility = ["//visibility:public"],
)

cc_test(
    name = "pack_test",
    size = "small",
    srcs = ["pack_test.cc"],
    copts = tf_copts(),
    deps = [":cuda"],
)

cc_library(
    name = "launch_testing",
    testonly = True,
    hdrs = ["launch_testing.cu.h"],
    visibility = ["//:__subpackages__"],
)
