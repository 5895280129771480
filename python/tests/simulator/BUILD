load("@rules_cc//cc:defs.bzl", "cc_library")
load("@rules_python//python:defs.bzl", "py_library")
load("//tools:defs.bzl", "if_cuda", "tf_cuda_tests_tags", "tf_custom_op_library", "tf_py_test")
load("//tools:internal.bzl", "cuda_test", "if_simulated")

package(default_testonly = True)

_ONLY_SIMULATED = if_simulated(
    [],
    ["@platforms//:incompatible"],
)

_ONLY_CUDA = if_cuda(
    [],
    ["@platforms//:incompatible"],
)

cc_library(
    name = "buffer",
    hdrs = [
        "api_testing.cu.h",
        "buffer.cu.h",
    ],
)

[
    cuda_test(
        name = name,
        size = "medium",
        srcs = [name + ".cu.cc"],
        nvcc_opts = [
            "-arch=sm_80",
            "-w",
        ],
        only_simulated = name in ("defects_test", "devices_test"),
        deps = [
            ":buffer",
            "//tf_ops/streams:op_streams",
        ],
    )
    for name in [
        "api_test",
        "defects_test",
        "devices_test",
        "instructions_test",
        "limits_test",
        "programs_test",
    ]
]

tf_custom_op_library(
    name = "planted_ops.so",
    srcs = [
        "planted.cc",
        "planted.h",
    ],
    gpu_srcs = [
        "planted.cu.cc",
        "planted.h",
    ],
    nvcc_opts = ["--extended-lambda"],
    target_compatible_with = _ONLY_SIMULATED,
)

py_library(
    name = "planted",
    srcs = ["planted.py"],
    data = ["planted.cu.cc"] + if_simulated([":planted_ops.so"]),
    visibility = ["//python/tests:__pkg__"],
    deps = ["//python/tests:support"],
)

[
    tf_py_test(
        name = name,
        srcs = [name + ".py"],
        tags = tf_cuda_tests_tags(),
        target_compatible_with = _ONLY_SIMULATED,
        deps = [":planted"],
    )
    for name in [
        "checker_test",
        "device_test",
    ]
]

tf_custom_op_library(
    name = "helpers.so",
    gpu_srcs = ["helpers.cu.cc"],
    nvcc_opts = [
        "-std=c++11",
        "-w",
    ],
    target_compatible_with = _ONLY_CUDA,
)

tf_py_test(
    name = "placement_test",
    srcs = ["placement_test.py"],
    tags = tf_cuda_tests_tags(),
    target_compatible_with = _ONLY_SIMULATED,
    deps = [
        "//python/tests:support",
        "//third_party/py/pytest",
    ],
)

tf_py_test(
    name = "slowdowns_test",
    srcs = ["slowdowns_test.py"],
    data = ["slowdowns.cu.cc"],
    tags = tf_cuda_tests_tags(),
    target_compatible_with = _ONLY_SIMULATED,
    deps = [
        "//python/tests:pages",
        "//python/tests:support",
        "//python/tf_opkit:cli",
        "//python/tf_opkit/examples:cuda_op",
        "//python/tf_opkit/examples:rms_norm",
        "//python/tf_opkit/examples:swiglu",
    ],
)

tf_py_test(
    name = "helpers_test",
    srcs = ["helpers_test.py"],
    data = [":helpers.so"],
    tags = tf_cuda_tests_tags(),
    deps = ["//python/tests:support"],
)

tf_py_test(
    name = "sources_test",
    size = "large",
    srcs = ["sources_test.py"],
    tags = tf_cuda_tests_tags(),
    target_compatible_with = _ONLY_SIMULATED,
    deps = [
        "//python/tests:pages",
        "//python/tests:support",
        "//python/tf_opkit:cli",
        "//third_party/py/pytest",
    ],
)

tf_py_test(
    name = "hardware_test",
    size = "large",
    srcs = ["hardware_test.py"],
    data = ["hardware.cu.cc"],
    tags = tf_cuda_tests_tags() + ["noasan"],
    target_compatible_with = _ONLY_SIMULATED,
    deps = [
        "//python/tests:support",
        "//python/tf_opkit:cli",
    ],
)

tf_py_test(
    name = "two_gpus_test",
    size = "medium",
    srcs = ["two_gpus_test.py"],
    data = ["two_gpus.cu.cc"],
    tags = tf_cuda_tests_tags(),
    target_compatible_with = _ONLY_SIMULATED,
    deps = [
        ":planted",
        "//python/tests:support",
    ],
)

tf_py_test(
    name = "counters_test",
    size = "medium",
    srcs = ["counters_test.py"],
    data = ["counted.cu.cc"],
    tags = tf_cuda_tests_tags(),
    target_compatible_with = _ONLY_SIMULATED,
    deps = ["//python/tests:support"],
)

tf_py_test(
    name = "ptx_test",
    srcs = ["ptx_test.py"],
)
