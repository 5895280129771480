load("//tools:defs.bzl", "cuda_py_test", "tf_custom_op_check_test", "tf_py_test")

tf_py_test(
    name = "checker_test",
    size = "large",
    srcs = ["checker_test.py"],
    data = ["//python/tests/testdata:planted"],
    tags = ["noasan"],
    deps = [
        "//python/tests:support",
        "//python/tf_opkit:cli",
    ],
)

tf_py_test(
    name = "check_op_test",
    srcs = ["check_op_test.py"],
    tags = ["noasan"],
)

cuda_py_test(
    name = "as_built_ins_test",
    srcs = ["as_built_ins_test.py"],
    deps = [
        "//python:all_ops",
        "//python/tests:support",
    ],
)

[
    tf_custom_op_check_test(
        name = folder.rpartition("/")[2] + "_check",
        imports = imports,
        library = "//tf_ops/{}:{}.so".format(
            folder,
            folder.rpartition("/")[2],
        ),
        deps = ["//python:all_ops"] if imports else [],
    )
    for folder, imports in {
        "examples/add_one": [],
        "examples/zero_out_1": [],
        "examples/zero_out_2": ["tf_opkit.examples.zero_out_grad_2"],
        "examples/zero_out_3": [],
        "fixtures/faults": [],
        "fixtures/test_ops": [],
        "tutorial/add1": ["tf_opkit.tutorial"],
        "tutorial/custom_add": ["tf_opkit.tutorial"],
    }.items()
]
