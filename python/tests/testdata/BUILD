load("@rules_cc//cc:defs.bzl", "cc_binary")
load("//tools:defs.bzl", "tf_custom_op_diff_test", "tf_custom_op_library")

package(default_testonly = True)

exports_files(["old_spellings.cc"])

_LIBRARIES = {
    "cos_kernel.so": [
        "OP=Cos",
        "RESULT=0",
    ],
    "cos_op.so": [
        "OP=Cos",
        "DECLARE",
    ],
    "double_kernel.so": [
        "OP=Number",
        "RESULT=4",
        "KERNEL='TypeConstraint<double>(\"T\")'",
    ],
    "kernel.so": [
        "OP=Number",
        "RESULT=2",
    ],
    "op.so": [
        "OP=Number",
        "DECLARE",
    ],
    "override.so": [
        "OP=Number",
        "RESULT=3",
        "KERNEL=Priority(1)",
    ],
    "whole.so": [
        "OP=Number",
        "DECLARE",
        "RESULT=1",
    ],
}

[
    tf_custom_op_library(
        name = name,
        srcs = ["constant.cc"],
        copts = ["-DTEST_" + macro for macro in macros],
    )
    for name, macros in _LIBRARIES.items()
]

tf_custom_op_library(
    name = "dependent.so",
    srcs = [
        "constant.cc",
        ":whole.so",
    ],
    copts = [
        "-DTEST_OP=Dependent",
        "-DTEST_DECLARE",
        "-DTEST_RESULT=5",
    ],
)

# Pairs that have no op in common, but share something else.
_PAIRS = {
    "{}_{}.so".format(kind, number): [
        "-DTEST_" + kind.upper(),
        "-DTEST_OP={}{}".format(
            kind.title(),
            number,
        ),
        "-DTEST_NUMBER={}".format(number),
    ]
    for kind in [
        "gradient",
        "statics",
        "variant",
    ]
    for number in [
        1,
        2,
    ]
}

[
    tf_custom_op_library(
        name = name,
        srcs = ["sharing.cc"],
        copts = copts,
    )
    for name, copts in _PAIRS.items()
]

# As the linker leaves them, and so as any other way of building would.
[
    genrule(
        name = "plain_statics_" + number,
        srcs = ["statics_{}_opkit_unchecked.so".format(number)],
        outs = ["plain_statics_{}.so".format(number)],
        cmd = "cp $< $@",
    )
    for number in [
        "1",
        "2",
    ]
]

tf_custom_op_library(
    name = "xla_only.so",
    srcs = ["xla_only.cc"],
    deps = ["//third_party/tensorflow:tensorflow_cc"],
)

cc_binary(
    name = "aborts.so",
    srcs = ["aborts.cc"],
    linkshared = True,
)

filegroup(
    name = "testdata",
    data = _LIBRARIES.keys() + _PAIRS.keys() + [
        "aborts.so",
        "dependent.so",
        "plain_statics_1.so",
        "plain_statics_2.so",
        "xla_only.so",
    ],
    visibility = ["//python/tests:__subpackages__"],
)

[
    tf_custom_op_library(
        name = name + ".so",
        srcs = [
            name + ".cc",
            "planting.h",
        ],
    )
    for name in [
        "planted",
        "unruly",
    ]
]

filegroup(
    name = "planted",
    data = [
        "at_scale.cc",
        "guarded.cc",
        "planted.so",
        "planted_gradients.py",
        "planting.h",
        "unruly.so",
    ],
    visibility = ["//python/tests:__subpackages__"],
)

tf_custom_op_library(
    name = "portable.so",
    srcs = ["portable.cc"],
    portable = True,
    visibility = ["//python/tests:__subpackages__"],
)

tf_custom_op_library(
    name = "batched.so",
    srcs = ["batched.cc"],
    portable = True,
    visibility = ["//python/tests:__subpackages__"],
)

tf_custom_op_library(
    name = "everywhere.so",
    srcs = ["everywhere.cc"],
    gpu_srcs = ["everywhere.cc"],
    portable = True,
    visibility = ["//python/tests:__subpackages__"],
)

filegroup(
    name = "portable_sources",
    srcs = [
        "everywhere.cc",
        "partial.cc",
        "portable.cc",
    ],
    visibility = ["//python/tests/portable:__pkg__"],
)

tf_custom_op_library(
    name = "overflow.so",
    srcs = ["overflow.cc"],
    visibility = ["//python/tests:__pkg__"],
)

tf_custom_op_library(
    name = "op_def_oracle.so",
    srcs = ["op_def_oracle.cc"],
    visibility = ["//python/tests:__subpackages__"],
)

tf_custom_op_diff_test(
    name = "split_library_diff_test",
    new = [
        ":kernel.so",
        ":op.so",
    ],
    old = ":whole.so",
)

tf_custom_op_library(
    name = "loops.so",
    srcs = ["loops.cc"],
    gpu_srcs = ["loops.cc"],
    portable = True,
    visibility = ["//python/tests:__subpackages__"],
)

tf_custom_op_library(
    name = "classic_loops.so",
    srcs = ["classic_loops.cc"],
    gpu_srcs = ["classic_loops.cc"],
    nvcc_opts = ["--extended-lambda"],
    visibility = ["//python/tests:__subpackages__"],
    deps = ["//tf_ops/common:loops"],
)
