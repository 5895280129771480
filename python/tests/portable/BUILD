load("@rules_python//python:defs.bzl", "py_library")
load("//tools:defs.bzl", "tf_py_test")

py_library(
    name = "library",
    testonly = True,
    srcs = ["library.py"],
    data = [
        "//python/tests/testdata:portable.so",
        "//tf_ops/portable/xla:xla.so",
    ],
    visibility = ["//python/tests:__pkg__"],
    deps = [
        "//python/tests:support",
        "//python/tf_opkit:cli",
    ],
)

[
    tf_py_test(
        name = name,
        srcs = [name + ".py"],
        data = ["//:docs"] if name == "jax_test" else [],
        tags = tags,
        visibility = ["//tools/e2e:__pkg__"],
        deps = [":library"],
    )
    for name, tags in {
        "header_test": [],
        "jax_test": ["noasan"],
        "specs_test": ["noasan"],
        "tools_test": [
            "manual",  # It is slow, so //tools/e2e runs it.
            "noasan",
        ],
        "xla_test": [],
    }.items()
]
