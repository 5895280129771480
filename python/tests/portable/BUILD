load("@rules_python//python:defs.bzl", "py_library")
load("//python/tests:slow.bzl", "manual_if_slow")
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
        size = "large" if name == "tools_test" else "medium",
        srcs = [name + ".py"],
        tags = tags + manual_if_slow(name),
        deps = [":library"] + (["//python/tests:pages"] if name == "jax_test" else []),
    )
    for name, tags in {
        "header_test": [],
        "jax_test": ["noasan"],
        "specs_test": ["noasan"],
        "tools_test": ["noasan"],
        "xla_test": [],
    }.items()
]
