load("@rules_cc//cc:defs.bzl", "cc_library")

# opkit/op.h. A `tf_custom_op_library` with `portable = True` has it already.
cc_library(
    name = "portable",
    hdrs = glob(["opkit/**"]),
    includes = ["."],
    visibility = ["//visibility:public"],
)

cc_library(
    name = "threads",
    hdrs = [
        "opkit/private/macros.h",
        "opkit/private/threads.h",
    ],
    visibility = ["//tf_ops/common:__pkg__"],
)

# For `load_sources` and the adapters in a Bazel program.
filegroup(
    name = "headers",
    srcs = glob(["opkit/**"]) + [
        "//tf_ops/portable/litert:sources",
        "//tf_ops/portable/torch:sources",
        "//tf_ops/portable/xla:sources",
    ],
    visibility = ["//python/tf_opkit:__pkg__"],
)
