load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools:defs.bzl", "tf_copts", "tf_custom_op_library")
load("//tools:internal.bzl", "if_simulated")

_ONLY_SIMULATED = if_simulated(
    [],
    ["@platforms//:incompatible"],
)

# For a program without TensorFlow, in place of //third_party/cuda:runtime.
cc_library(
    name = "runtime",
    srcs = glob(["runtime/*.cc"]),
    hdrs = glob(["runtime/*.h"]),
    copts = tf_copts() + ["-fvisibility=hidden"],
    linkopts = [
        "-ldl",
        "-lpthread",
    ],
    linkstatic = True,
    target_compatible_with = _ONLY_SIMULATED,
    visibility = ["//:__subpackages__"],
    deps = ["//third_party/cuda:runtime"],
    alwayslink = True,
)

tf_custom_op_library(
    name = "simulator.so",
    srcs = glob(["device/*"]),
    copts = [
        "-fvisibility=hidden",
        "-w",
    ],
    target_compatible_with = _ONLY_SIMULATED,
    visibility = ["//python/tf_opkit:__pkg__"],
    deps = [":runtime"],
)

filegroup(
    name = "files",
    srcs = glob([
        "*.py",
        "device/*",
        "runtime/*",
    ]),
    visibility = ["//python/tf_opkit:__pkg__"],
)
