load("//tools:defs.bzl", "tf_py_test")

[
    tf_py_test(
        name = name,
        srcs = [name + ".py"],
        data = ["//python/tests/testdata"],
        tags = ["noasan"],
        deps = [
            "//python/tests:support",
            "//python/tf_opkit:cli",
        ],
    )
    for name in [
        "diff_test",
        "inputs_test",
        "platforms_test",
        "reproducible_test",
        "wheel_test",
    ]
]

tf_py_test(
    name = "entry_test",
    srcs = ["entry_test.py"],
    tags = ["noasan"],
    deps = ["//python/tests/portable:library"],
)
