load("@rules_python//python:defs.bzl", "py_library")
load("//tools:defs.bzl", "tf_py_test")

py_library(
    name = "exported",
    testonly = True,
    srcs = ["exported.py"],
    data = ["awkward.cc"],
    visibility = ["//python/tests:__pkg__"],
    deps = ["//python/tests/portable:library"],
)

# They skip unless Python has ONNX Runtime and that framework's exporter.
[
    tf_py_test(
        name = "from_{}_test".format(framework),
        size = "medium",
        srcs = ["from_{}_test.py".format(framework)],
        tags = ["noasan"],
        deps = [":exported"],
    )
    for framework in [
        "jax",
        "tensorflow",
        "torch",
    ]
]
