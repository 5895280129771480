load("@rules_python//python:defs.bzl", "py_library")
load("//python/tests:slow.bzl", "manual_if_slow")
load("//tools:defs.bzl", "tf_py_test")

py_library(
    name = "project",
    testonly = True,
    srcs = ["project.py"],
    visibility = ["//python/tests:__pkg__"],
    deps = ["//python/tests:support"],
)

[
    tf_py_test(
        name = name,
        size = "large",
        srcs = [name + ".py"],
        tags = ["noasan"] + manual_if_slow(name),
        deps = [
            ":project",
            "//python/tf_opkit:cli",
        ],
    )
    for name in [
        "cache_test",
        "cuda_test",
        "sources_test",
        "stale_test",
        "survey_test",
    ]
]

tf_py_test(
    name = "old_code_test",
    size = "large",
    srcs = ["old_code_test.py"],
    data = ["//python/tests/testdata:old_spellings.cc"],
    tags = ["noasan"] + manual_if_slow("old_code_test"),
    deps = [
        ":project",
        "//python/tf_opkit:cli",
    ],
)
