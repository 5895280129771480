load("@rules_python//python:defs.bzl", "py_binary", "py_library")
load("//tools:defs.bzl", "tf_py_test")
load(":slow.bzl", "SLOW_TESTS", "manual_if_slow")

package(default_testonly = True)

test_suite(
    name = "slow",
    tags = ["manual"],
    tests = SLOW_TESTS,
)

py_library(
    name = "support",
    srcs = [
        "calling.py",
        "fork_server.py",
        "support.py",
    ],
    visibility = ["//python/tests:__subpackages__"],
    deps = [
        "//python/tf_opkit",
        "//third_party/py/absl",
        "//third_party/py/numpy",
    ],
)

py_library(
    name = "pages",
    srcs = ["pages.py"],
    data = ["//:docs"],
    imports = [".."],
    visibility = ["//:__subpackages__"],
)

py_library(
    name = "old_headers",
    srcs = ["old_headers.py"],
    visibility = ["//python/tests:__subpackages__"],
    deps = ["//python/tf_opkit"],
)

py_library(
    name = "generated_lib",
    srcs = ["generated.py"],
    data = ["op_defs.pbtxt"],
    deps = [
        ":old_headers",
        ":support",
        "//python:all_ops",
    ],
)

py_binary(
    name = "generated",
    srcs = ["generated.py"],
    deps = [":generated_lib"],
)

# What the tests need, for //python:pytest.
py_library(
    name = "everything",
    data = [
        "//python/tests/testdata",
        "//python/tests/testdata:classic_loops.so",
        "//python/tests/testdata:loops.so",
        "//python/tests/testdata:old_spellings.cc",
        "//python/tests/testdata:op_def_oracle.so",
        "//python/tests/testdata:planted",
        "//tf_ops/examples/attr_examples",
    ],
    visibility = ["//python:__pkg__"],
    deps = [
        ":generated_lib",
        ":pages",
        "//python/tests/build:project",
        "//python/tests/port:library",
        "//python/tests/portable:library",
        "//python/tests/portable/export:exported",
        "//python/tests/portable/random_hosts:library",
        "//python/tests/simulator:planted",
        "//python/tf_opkit:cli",
    ],
)

tf_py_test(
    name = "all_ops_test",
    srcs = ["all_ops_test.py"],
    deps = [":generated_lib"],
)

tf_py_test(
    name = "docs_test",
    size = "large",
    srcs = ["docs_test.py"],
    tags = [
        "block-network",  # It starts a cluster, as points_cluster_test does.
        "noasan",
    ] + manual_if_slow("docs_test"),
    deps = [
        ":pages",
        ":support",
        "//python:all_ops",
    ],
)

tf_py_test(
    name = "generated_test",
    srcs = ["generated_test.py"],
    tags = ["noasan"],
    deps = [":generated_lib"],
)

tf_py_test(
    name = "layout_test",
    size = "small",
    srcs = ["layout_test.py"],
    data = ["//:docs"],
    tags = ["noasan"],
    deps = ["//python:all_ops"],
)

tf_py_test(
    name = "cli_test",
    size = "large",
    srcs = ["cli_test.py"],
    data = ["//python/tests/testdata"],
    tags = ["noasan"] + manual_if_slow("cli_test"),
    deps = [
        ":generated_lib",
        "//python/tf_opkit:cli",
    ],
)

tf_py_test(
    name = "sanitizer_test",
    srcs = ["sanitizer_test.py"],
    data = ["//python/tests/testdata:overflow.so"],
    deps = [":support"],
)
