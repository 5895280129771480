load("//python/tests:slow.bzl", "manual_if_slow")
load("//tools:defs.bzl", "tf_py_test")

[
    tf_py_test(
        name = name,
        size = "large",
        srcs = [name + ".py"],
        data = {
            "reload_mix_test": ["//tf_ops/portable/xla:xla.so"],
            "reload_test": ["//:docs"],
        }.get(name, []),
        tags = ["noasan"] + manual_if_slow(name),
        deps = [
            "//python/tests:support",
            "//python/tf_opkit:cli",
        ],
    )
    for name in [
        "debug_test",
        "reload_mix_test",
        "reload_test",
        "reload_xla_test",
    ]
]
