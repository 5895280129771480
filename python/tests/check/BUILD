load("//python/tests:slow.bzl", "manual_if_slow")
load("//tools:defs.bzl", "cuda_py_test", "tf_custom_op_check_test", "tf_py_test")

[
    tf_py_test(
        name = name,
        size = "large",
        srcs = [name + ".py"],
        data = ["//python/tests/testdata:planted"],
        tags = ["noasan"] + manual_if_slow(name),
        deps = [
            "//python/tests:support",
            "//python/tf_opkit:cli",
        ],
    )
    for name in [
        "checker_test",
        "guided_test",
        "recording_test",
        "scale_test",
        "unruly_test",
    ]
]

tf_py_test(
    name = "search_test",
    srcs = ["search_test.py"],
    tags = ["noasan"] + manual_if_slow("search_test"),
)

tf_py_test(
    name = "core_test",
    srcs = ["core_test.py"],
)

tf_py_test(
    name = "check_op_test",
    srcs = ["check_op_test.py"],
    tags = ["noasan"] + manual_if_slow("check_op_test"),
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
        budget = 1,
        imports = imports,
        instrument = folder == "examples/zero_out_3",  # The others would take minutes.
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
