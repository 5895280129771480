load("@rules_cc//cc:defs.bzl", "cc_library")
load("@rules_python//python:defs.bzl", "py_library")

py_library(
    name = "tf_opkit",
    srcs = glob(
        ["**/*.py"],
        exclude = [
            "_cli/**",
            "_workspace/**",
            "__main__.py",
            "cmake/**",
        ],
    ),
    data = [
        "_build/reloadable.cc",
        "_build/tracer.c",
        "_debug/crash.c",
        "py.typed",
        ":toolchain_files",
        "//python/tf_opkit/_simulator:files",
        "//tf_ops/portable:headers",
        "//third_party/tensorflow:override_files",
    ] + glob(["_check/native/*"]) + select({
        "//third_party/cuda:simulated": ["//python/tf_opkit/_simulator:simulator.so"],
        "//conditions:default": [],
    }),
    imports = [".."],
    visibility = ["//visibility:public"],
    deps = ["//third_party/tensorflow:tensorflow_py"],
)

# What build actions run. It needs only the standard library.
filegroup(
    name = "base_sources",
    srcs = [
        "_ship/__init__.py",
        "_ship/manylinux.py",
        "_ship/scrubbing.py",
        "_ship/wheel_file.py",
        ":plan_sources",
        ":toolchain_files",
    ] + glob([
        "_library/*.py",
        "_ptx/*.py",
    ]),
    visibility = ["//tools:__subpackages__"],
)

filegroup(
    name = "toolchain_files",
    srcs = glob([
        "_toolchain/**/*.h",
        "_toolchain/*.c",
    ]),
)

# The part of that which every compile runs.
filegroup(
    name = "plan_sources",
    srcs = ["_layout.py"] + glob(["_toolchain/*.py"]),
    visibility = ["//tools:__subpackages__"],
)

py_library(
    name = "cli",
    srcs = ["__main__.py"] + glob(["_cli/*.py"]),
    data = glob([
        "_cli/template/**",
        "cmake/*",
    ]) + [
        "//:.bazelrc",
        "//:.bazelversion",
        "//tf_ops:libraries.bzl",
        "//tools:bazel",
    ],
    visibility = ["//python/tests:__subpackages__"],
    deps = [":tf_opkit"],
)

# What an instrumented op library calls.
cc_library(
    name = "trace",
    srcs = [
        "_check/native/shared.h",
        "_check/native/trace.c",
    ],
    copts = ["-O2"],
    linkstatic = True,
    visibility = ["//tools/private:__pkg__"],
)

# What a library's Python package has a copy of. picker.py lists the others.
filegroup(
    name = "module_sources",
    srcs = [
        "_library/picker.py",
        "_library/signatures.py",
        "_library/wire.py",
        "_library/wrappers.py",
    ],
    visibility = ["//tools:__subpackages__"],
)

exports_files(
    ["_demo.py"],
    visibility = ["//:__pkg__"],
)
