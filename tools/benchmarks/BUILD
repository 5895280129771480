load("@rules_python//python:defs.bzl", "py_binary")
load("//tools:defs.bzl", "tf_custom_op_library")

py_binary(
    name = "benchmarks",
    srcs = glob(["**/*.py"]),
    data = [
        "onnxruntime_peer.cc",
        "simulated_ops.cu.cc",
        "torch_peer.cc",
        ":peers.so",
    ],
    main = "main.py",
    deps = ["//python:all_ops"],
)

tf_custom_op_library(
    name = "peers.so",
    srcs = ["peers.cc"],
)
