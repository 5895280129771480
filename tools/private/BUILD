load(":flags.bzl", "OP_COPTS")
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

precompiled_header(
    name = "usual_headers",
    copts = OP_COPTS,
    headers = "//third_party/tensorflow:headers",
)
