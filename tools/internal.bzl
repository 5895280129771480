"""Rules for this repository's own BUILD files."""

load("//tools/private:flag.bzl", _bool_flag = "bool_flag")
load("//tools/private:launcher_test.bzl", _cuda_launcher_test = "cuda_launcher_test")
load("//tools/private:wheel.bzl", _wheel_file_name = "wheel_file_name")

visibility("//...")

bool_flag = _bool_flag
cuda_launcher_test = _cuda_launcher_test
wheel_file_name = _wheel_file_name
