load("//tools:defs.bzl", "cuda_py_test", "tf_py_test")

tf_py_test(
    name = "add1_test",
    srcs = ["add1_test.py"],
    deps = [
        "//python/tests:support",
        "//python/tf_opkit/tutorial",
    ],
)

cuda_py_test(
    name = "custom_add_test",
    srcs = ["custom_add_test.py"],
    deps = [
        "//python/tests:support",
        "//python/tf_opkit/tutorial",
    ],
)
