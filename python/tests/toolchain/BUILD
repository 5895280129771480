load("//python/tests:slow.bzl", "manual_if_slow")
load("//tools:defs.bzl", "tf_py_test")

[
    tf_py_test(
        name = name,
        srcs = [name + ".py"],
        tags = ["noasan"] + manual_if_slow(name),
    )
    for name in [
        "choices_test",
        "cuda_guard_test",
        "messages_test",
        "options_test",
        "precompile_test",
    ]
]

tf_py_test(
    name = "old_spellings_test",
    srcs = ["old_spellings_test.py"],
    tags = ["noasan"],
    deps = ["//python/tests:old_headers"],
)
