load(":flags.bzl", "USUAL_FLAGS")
load(":precompiled_header.bzl", "precompiled_header")

# Public only because macros name them in their callers' packages.
package(default_visibility = ["//visibility:public"])

exports_files([
    "check_test_main.py",
    "diff_test_main.py",
    "steps.py",
])

config_setting(
    name = "dbg",
    values = {"compilation_mode": "dbg"},
)

config_setting(
    name = "usual_flags",
    flag_values = {"@opkit_tensorflow//:toolchain": " ".join(USUAL_FLAGS)},
)

precompiled_header(
    name = "usual_headers",
    headers = "//third_party/tensorflow:headers",
)
