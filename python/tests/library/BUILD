load("//python/tests:slow.bzl", "manual_if_slow")
load("//tools:defs.bzl", "tf_py_test")

[
    tf_py_test(
        name = name,
        size = "large" if name == "loader_test" else "medium",
        srcs = [name + ".py"],
        data = ["//python/tests/testdata"],
        shard_count = 2 if name == "loader_test" else None,
        tags = ["noasan"] + manual_if_slow(name),
        deps = ["//python/tests:support"],
    )
    for name in [
        "damage_test",
        "formats_test",
        "loader_test",
        "many_ops_test",
        "stubs_test",
        "wrappers_test",
    ]
]

tf_py_test(
    name = "compatibility_test",
    srcs = ["compatibility_test.py"],
    data = ["//python/tests/testdata:op_def_oracle.so"],
    tags = ["noasan"],
    deps = ["//python/tests:support"],
)
