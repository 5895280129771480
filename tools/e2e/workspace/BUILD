load("@opkit//tools:defs.bzl", "cuda_py_test", "tf_copts", "tf_custom_op_library", "tf_custom_op_py_library")
load("@rules_cc//cc:defs.bzl", "cc_library", "cc_test")

cc_library(
    name = "helper",
    srcs = ["helper.cc"],
    hdrs = ["helper.h"],
    copts = tf_copts(),
    deps = [
        "@opkit//third_party/tensorflow:absl",
        "@opkit//third_party/tensorflow:eigen",
        "@opkit//third_party/tensorflow:protobuf",
        "@opkit//third_party/tensorflow:re2",
    ],
)

# All that a ported BUILD file may do, flags that the wheel overrides included.
tf_custom_op_library(
    name = "awkward.so",
    srcs = select({"//conditions:default": ["awkward.cc"]}),
    additional_linker_inputs = ["hide.lds"],
    copts = [
        "-D_GLIBCXX_USE_CXX11_ABI=0",
        "-std=c++14",
        "-UNDEBUG",
    ],
    gpu_srcs = ["absent.cu.cc"],
    linkopts = ["-Wl,--version-script=$(location hide.lds)"],
    deps = [
        ":helper",
        "@opkit//third_party/tensorflow:framework",
        "@opkit//third_party/tensorflow:tensorflow_cc",
    ],
)

tf_custom_op_library(
    name = "in/folder/without_suffix",
    srcs = ["macro_first.cc"],
)

tf_custom_op_py_library(
    name = "awkward_py",
    dso = [
        ":awkward.so",
        ":in/folder/without_suffix",
    ],
    kernels = [":ignored"],
    deps = ["@opkit//python/tf_opkit"],
)

cuda_py_test(
    name = "awkward_test",
    srcs = ["awkward_test.py"],
    xla_enabled = True,
    deps = [":awkward_py"],
)

cc_test(
    name = "server_test",
    srcs = ["server_test.cc"],
    copts = tf_copts(),
    deps = [":awkward_alwayslink"],
)

cc_test(
    name = "resource_test",
    srcs = ["resource_test.cc"],
    copts = tf_copts(),
    deps = ["@opkit//third_party/tensorflow:framework"],
)

# One library under both drivers. rules_test.py gives the other the same options.
tf_custom_op_library(
    name = "same.so",
    srcs = [
        "macro_first.cc",
        "same.cc",
    ],
    copts = [
        "-DMINE=1",
        "-D_GLIBCXX_USE_CXX11_ABI=0",
        "-Wno-sign-compare",
    ],
    linkopts = ["-lrt"],
)

tf_custom_op_library(
    name = "openmp.so",
    srcs = ["openmp.c"],
    copts = select({"//conditions:default": ["-fopenmp"]}),
)

tf_custom_op_library(
    name = "nvcc_opts.so",
    gpu_srcs = ["needs_flag.cu.cc"],
    nvcc_opts = ["--extended-lambda"],
)

# These must not build.
[
    tf_custom_op_library(
        name = name + ".so",
        srcs = ["mistakes.cc"],
        local_defines = [name.upper()],
    )
    for name in [
        "bad_op_def",
        "kernel_twice",
        "missing",
        "old_spelling",
        "still_exact",
    ]
]

cc_library(
    name = "old_abi",
    srcs = ["old_abi.cc"],
    copts = ["-D_GLIBCXX_USE_CXX11_ABI=0"],
    alwayslink = True,
)

tf_custom_op_library(
    name = "old_abi_dependency.so",
    deps = [":old_abi"],
)
