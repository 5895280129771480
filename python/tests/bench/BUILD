load("//python/tests:slow.bzl", "manual_if_slow")
load("//tools:defs.bzl", "tf_py_test")

tf_py_test(
    name = "bench_test",
    size = "large",
    srcs = ["bench_test.py"],
    data = [
        "classic.cc",
        "loops.cc",
    ],
    tags = ["noasan"] + manual_if_slow("bench_test"),
    deps = [
        "//python/tests:support",
        "//python/tf_opkit:cli",
    ],
)

tf_py_test(
    name = "parts_test",
    srcs = ["parts_test.py"],
    tags = ["noasan"],
)
