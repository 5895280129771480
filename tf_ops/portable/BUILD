load("@rules_cc//cc:defs.bzl", "cc_library", "cc_test")
load("//tools:defs.bzl", "tf_copts")

# opkit/op.h. A `tf_custom_op_library` with `portable = True` has it already.
cc_library(
    name = "portable",
    hdrs = glob(["opkit/**"]),
    includes = ["."],
    visibility = ["//visibility:public"],
)

# opkit/loops.h and opkit/math.h, for classic ops.
cc_library(
    name = "loops",
    hdrs = glob(["opkit/private/*"]) + [
        "opkit/loops.h",
        "opkit/math.h",
    ],
    includes = ["."],
    visibility = ["//tf_ops/common:__pkg__"],
)

cc_test(
    name = "math_test",
    size = "small",
    srcs = ["math_test.cc"],
    copts = tf_copts() + ["-ffp-contract=off"],
    deps = [":portable"],
)

# For `load_sources` and the adapters in a Bazel program.
filegroup(
    name = "headers",
    srcs = glob(["opkit/**"]) + [
        "//tf_ops/portable/litert:sources",
        "//tf_ops/portable/onnxruntime:sources",
        "//tf_ops/portable/torch:sources",
        "//tf_ops/portable/xla:sources",
    ],
    visibility = ["//python/tf_opkit:__pkg__"],
)
