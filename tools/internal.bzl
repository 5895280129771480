"""Rules for this repository's own BUILD files."""

load("//tools/private:cuda.bzl", _if_simulated = "if_simulated")
load("//tools/private:flag.bzl", _bool_flag = "bool_flag")
load("//tools/private:launcher_test.bzl", _cuda_launcher_test = "cuda_launcher_test", _cuda_test = "cuda_test")
load("//tools/private:own_wheel.bzl", _own_wheel = "own_wheel")

visibility("//...")

bool_flag = _bool_flag
cuda_launcher_test = _cuda_launcher_test
cuda_test = _cuda_test
if_simulated = _if_simulated
own_wheel = _own_wheel
