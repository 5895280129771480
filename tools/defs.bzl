"""Rules for TensorFlow custom ops, with the names and arguments of TensorFlow's own."""

load("//tools/private:check_test.bzl", _tf_custom_op_check_test = "tf_custom_op_check_test")
load("//tools/private:cuda.bzl", _if_cuda = "if_cuda")
load("//tools/private:diff_test.bzl", _tf_custom_op_diff_test = "tf_custom_op_diff_test")
load("//tools/private:flags.bzl", _tf_copts = "tf_copts")
load("//tools/private:op_library.bzl", _tf_custom_op_library = "tf_custom_op_library")
load(
    "//tools/private:python.bzl",
    _cuda_py_test = "cuda_py_test",
    _tf_cuda_tests_tags = "tf_cuda_tests_tags",
    _tf_custom_op_py_library = "tf_custom_op_py_library",
    _tf_py_test = "tf_py_test",
)
load("//tools/private:wheel.bzl", _tf_custom_op_wheel = "tf_custom_op_wheel")

cuda_py_test = _cuda_py_test
if_cuda = _if_cuda
tf_copts = _tf_copts
tf_cuda_tests_tags = _tf_cuda_tests_tags
tf_custom_op_check_test = _tf_custom_op_check_test
tf_custom_op_diff_test = _tf_custom_op_diff_test
tf_custom_op_library = _tf_custom_op_library
tf_custom_op_py_library = _tf_custom_op_py_library
tf_custom_op_wheel = _tf_custom_op_wheel
tf_py_test = _tf_py_test
