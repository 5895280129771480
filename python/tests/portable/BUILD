load("@rules_python//python:defs.bzl", "py_library")
load("//python/tests:slow.bzl", "manual_if_slow")
load("//tools:defs.bzl", "tf_cuda_tests_tags", "tf_py_test")

py_library(
    name = "library",
    testonly = True,
    srcs = [
        "expected.py",
        "library.py",
        "real_gpu.py",
    ],
    data = [
        "mock_hosts.cc",
        "server.c",
        "//python/tests/testdata:batched.so",
        "//python/tests/testdata:everywhere.so",
        "//python/tests/testdata:portable.so",
        "//python/tests/testdata:portable_sources",
        "//tf_ops/portable/torch:torch.so",
        "//tf_ops/portable/xla:xla.so",
    ],
    visibility = ["//python/tests:__subpackages__"],
    deps = [
        "//python/tests:support",
        "//python/tf_opkit:cli",
    ],
)

[
    tf_py_test(
        name = name,
        size = "large" if manual_if_slow(name) else "medium",
        srcs = [name + ".py"],
        tags = tags + manual_if_slow(name),
        deps = [
            ":library",
            "//python/tests:pages",
        ],
    )
    for name, tags in {
        "arguments_test": ["noasan"],
        "batch_test": ["noasan"],
        "batch_tools_test": ["noasan"],
        "determinism_test": ["noasan"],
        "deploying_test": ["noasan"],
        "gpu_test": tf_cuda_tests_tags(),
        "gradient_test": [],
        "header_test": [],
        "hosts_test": ["noasan"],
        "identity_test": ["noasan"],
        "jax_cuda_test": ["noasan"],
        "jax_test": ["noasan"],
        "litert_test": ["noasan"],
        "mock_gpu_test": tf_cuda_tests_tags(),
        "preload_test": ["noasan"],
        "onnxruntime_tensorflow_test": ["noasan"],
        "onnxruntime_test": ["noasan"],
        "private_names_test": ["noasan"],
        "specs_test": ["noasan"],
        "tools_test": ["noasan"],
        "torch_test": ["noasan"],
        "vectorizing_test": ["noasan"],
        "xla_test": [],
    }.items()
]

tf_py_test(
    name = "loops_test",
    srcs = ["loops_test.py"],
    data = [
        "//python/tests/testdata:classic_loops.so",
        "//python/tests/testdata:loops.so",
    ],
    tags = tf_cuda_tests_tags(),
    deps = [":library"],
)
