load("@rules_python//python:defs.bzl", "py_library", "py_test")

py_library(
    name = "nested",
    testonly = True,
    srcs = ["nested.py"],
    deps = ["//third_party/py/absl"],
)

[
    py_test(
        name = name,
        size = "large",
        timeout = "eternal",
        srcs = [name + ".py"],
        data = data,
        env_inherit = [
            "BAZEL_REAL",
            "HOME",
            "OPKIT_CACHE",
            "PATH",
            "XDG_CACHE_HOME",
        ],
        tags = ["manual"],
        deps = [
            ":nested",
            "//python/tests:pages",
        ],
    )
    for name, data in {
        "module_test": ["@opkit_sources//:sources.tar"],
        "package_test": ["//:wheel"],
        "rules_test": ["@opkit_sources//:sources.tar"],
    }.items()
]

# Each takes minutes, so `//...` leaves them out.
test_suite(
    name = "e2e",
    tags = ["manual"],
    tests = [
        ":module_test",
        ":package_test",
        ":rules_test",
    ],
)

py_test(
    name = "launcher_test",
    size = "small",
    srcs = ["launcher_test.py"],
    data = [
        "//:.bazelversion",
        "//tools:bazel",
    ],
    tags = ["noasan"],
    deps = [
        "//python/tf_opkit",
        "//third_party/py/absl",
    ],
)
