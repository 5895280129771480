load("//tools:defs.bzl", "tf_py_test")

[
    tf_py_test(
        name = name,
        size = "large",
        srcs = [name + ".py"],
        tags = ["noasan"] + tags,
        deps = [
            "//python/tests:support",
            "//python/tf_opkit:cli",
        ],
    )
    for name, tags in {
        # The manual ones compile without the precompiled header. //tools/e2e has them.
        "debug_test": ["manual"],
        "reload_test": [],
        "reload_xla_test": ["manual"],
    }.items()
]
