load("@rules_python//python:defs.bzl", "py_binary", "py_library")

exports_files(
    ["run_demo.py"],
    visibility = ["//:__pkg__"],
)

py_library(
    name = "all_ops",
    visibility = ["//:__subpackages__"],
    deps = [
        "//python/tf_opkit/examples:cuda_op",
        "//python/tf_opkit/examples:nms",
        "//python/tf_opkit/examples:rms_norm",
        "//python/tf_opkit/examples:swiglu",
        "//python/tf_opkit/examples:zero_out_grad_2",
        "//python/tf_opkit/examples:zero_out_op_1",
        "//python/tf_opkit/examples:zero_out_op_3",
        "//python/tf_opkit/fixtures:faults",
        "//python/tf_opkit/fixtures:test_ops",
        "//python/tf_opkit/tutorial",
    ],
)

py_binary(
    name = "pytest",
    testonly = True,
    srcs = ["run_pytest.py"],
    main = "run_pytest.py",
    deps = [
        "//python/tests:everything",
        "//third_party/py/pytest",
    ],
)
