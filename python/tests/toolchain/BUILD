load("//tools:defs.bzl", "tf_py_test")

tf_py_test(
    name = "formats_test",
    srcs = ["formats_test.py"],
    data = ["//python/tests/testdata"],
    tags = ["noasan"],
    deps = ["//python/tests:support"],
)

tf_py_test(
    name = "stubs_test",
    srcs = ["stubs_test.py"],
    tags = ["noasan"],
)

tf_py_test(
    name = "preamble_test",
    srcs = ["preamble_test.py"],
    tags = ["noasan"],
)
