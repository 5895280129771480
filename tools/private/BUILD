load(":flag.bzl", "bool_flag")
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

# Whether op libraries are instrumented for the fuzzer. tf_custom_op_check_test sets it
# for the library that it tests.
bool_flag(
    name = "traced",
    build_setting_default = False,
)

config_setting(
    name = "is_traced",
    flag_values = {":traced": "True"},
)

alias(
    name = "trace",
    actual = "//python/tf_opkit:trace",
)
