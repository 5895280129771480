load("//tools:defs.bzl", "tf_py_test")

tf_py_test(
    name = "random_hosts_test",
    size = "medium",
    srcs = [
        "in_jax.py",
        "in_tensorflow.py",
        "in_torch.py",
        "random_cases.py",
        "random_hosts_test.py",
        "random_ops.py",
    ],
    tags = ["noasan"],
    deps = [
        "//python/tests:support",
        "//python/tf_opkit:cli",
    ],
)
