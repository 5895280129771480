# These use plain `py_test`. //python/tests/tutorial shows the macros.

load("@rules_python//python:defs.bzl", "py_test")
load("//tools:defs.bzl", "tf_cuda_tests_tags")

py_test(
    name = "zero_out_test",
    srcs = ["zero_out_test.py"],
    deps = [
        "//python/tests:support",
        "//python/tf_opkit/examples:zero_out_grad_2",
        "//python/tf_opkit/examples:zero_out_op_1",
        "//python/tf_opkit/examples:zero_out_op_2",
        "//python/tf_opkit/examples:zero_out_op_3",
    ],
)

py_test(
    name = "add_one_test",
    srcs = ["add_one_test.py"],
    deps = [
        "//python/tests:support",
        "//python/tf_opkit/examples:cuda_op",
    ],
)

py_test(
    name = "cuda_op_test",
    srcs = ["cuda_op_test.py"],
    tags = tf_cuda_tests_tags(),
    deps = [
        "//python/tests:support",
        "//python/tf_opkit/examples:cuda_op",
    ],
)

py_test(
    name = "nms_test",
    srcs = ["nms_test.py"],
    deps = [
        "//python/tests:support",
        "//python/tf_opkit/examples:nms",
    ],
)

py_test(
    name = "fused_ops_test",
    srcs = ["fused_ops_test.py"],
    tags = tf_cuda_tests_tags(),
    deps = [
        "//python/tf_opkit/examples:rms_norm",
        "//python/tf_opkit/examples:swiglu",
    ],
)

py_test(
    name = "fact_test",
    srcs = ["fact_test.py"],
    deps = ["//third_party/tensorflow:tensorflow_py"],
)

py_test(
    name = "attr_examples_test",
    srcs = ["attr_examples_test.py"],
    data = ["//tf_ops/examples/attr_examples"],
    deps = ["//python/tests:support"],
)
