load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools:internal.bzl", "cuda_test")

package(default_testonly = True)

cc_library(
    name = "buffer",
    hdrs = ["buffer.cu.h"],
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
        only_simulated = name == "defects_test",
        deps = [":buffer"],
    )
    for name in [
        "defects_test",
        "instructions_test",
        "programs_test",
    ]
]
