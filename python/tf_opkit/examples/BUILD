load("@rules_python//python:defs.bzl", "py_library")

package(default_visibility = ["//visibility:public"])

py_library(
    name = "package",
    srcs = ["__init__.py"],
    visibility = ["//visibility:private"],
    deps = ["//python/tf_opkit"],
)

py_library(
    name = "zero_out_op_1",
    srcs = ["zero_out_op_1.py"],
    data = [
        "zero_out_op_1.pyi",
        "//tf_ops/examples/zero_out_1:zero_out_1.so",
    ],
    deps = [":package"],
)

py_library(
    name = "zero_out_op_2",
    srcs = [
        "_zero_out_vectorizing.py",
        "zero_out_op_2.py",
    ],
    data = [
        "zero_out_op_2.pyi",
        "//tf_ops/examples/zero_out_2:zero_out_2.so",
    ],
    deps = [":package"],
)

py_library(
    name = "zero_out_op_3",
    srcs = ["zero_out_op_3.py"],
    data = [
        "zero_out_op_3.pyi",
        "//tf_ops/examples/zero_out_3:zero_out_3.so",
    ],
    deps = [":package"],
)

py_library(
    name = "cuda_op",
    srcs = ["cuda_op.py"],
    data = [
        "cuda_op.pyi",
        "//tf_ops/examples/add_one:add_one.so",
    ],
    deps = [":package"],
)

py_library(
    name = "nms",
    srcs = ["nms.py"],
    data = [
        "nms.pyi",
        "//tf_ops/examples/nms:nms.so",
        "//tf_ops/portable/xla:xla.so",
    ],
    deps = [":package"],
)

py_library(
    name = "rms_norm",
    srcs = ["rms_norm.py"],
    data = [
        "rms_norm.pyi",
        "//tf_ops/examples/rms_norm:rms_norm.so",
        "//tf_ops/portable/xla:xla.so",
    ],
    deps = [":package"],
)

py_library(
    name = "swiglu",
    srcs = ["swiglu.py"],
    data = [
        "swiglu.pyi",
        "//tf_ops/examples/swiglu:swiglu.so",
        "//tf_ops/portable/xla:xla.so",
    ],
    deps = [":package"],
)

py_library(
    name = "zero_out_grad_2",
    srcs = ["zero_out_grad_2.py"],
    deps = [":zero_out_op_2"],
)
