load("@rules_cc//cc:defs.bzl", "cc_library")
load("@rules_python//python:defs.bzl", "py_library")
load("//tools:internal.bzl", "if_simulated")

py_library(
    name = "tf_opkit",
    srcs = glob(
        ["**/*.py"],
        exclude = ["_workspace/**"],
    ),
    data = [
        "_bench/loops/sampler.c",
        "_build/cache/tracer.c",
        "_debug/crash.c",
        "_reload/reloadable.cc",
        "py.typed",
        ":toolchain_files",
        "//python/tf_opkit/_simulator:files",
        "//tf_ops/portable:headers",
        "//tf_ops/streams:files",
        "//third_party/tensorflow:override_files",
    ] + glob([
        "_check/fuzz/native/*",
        "_ship/templates/*",
        "_toolchain/cross/*.c*",
        "_toolchain/cross/*.map",
    ]) + if_simulated(["//python/tf_opkit/_simulator:simulator.so"]),
    imports = [".."],
    visibility = ["//visibility:public"],
    deps = ["//third_party/tensorflow:tensorflow_py"],
)

# What every compile runs. It is kept small, as a change compiles everything again.
filegroup(
    name = "compile_sources",
    srcs = [
        "__init__.py",
        "_drivers/__init__.py",
        "_drivers/bazel/__init__.py",
        "_drivers/bazel/compile.py",
        "_errors.py",
        "_forks.py",
        "_other_systems.py",
        "_text.py",
        "_toolchain/__init__.py",
        "_toolchain/commands.py",
        "_toolchain/flags.py",
        "_toolchain/hints.py",
        "_toolchain/includes.py",
        "_toolchain/messages.py",
        "_toolchain/old_spellings.py",
        "_toolchain/precompile.py",
        "_toolchain/preprocessor.py",
    ],
    visibility = ["//tools:__subpackages__"],
)

# What the other build actions run.
filegroup(
    name = "action_sources",
    srcs = [
        "_layout.py",
        ":compile_sources",
        ":toolchain_files",
    ] + glob([
        "_binary/*.py",
        "_drivers/bazel/*.py",
        "_opdef/*.py",
        "_runtime/**/*.py",
        "_ship/*.py",
        "_ship/templates/*",
        "_toolchain/**/*.py",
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

py_library(
    name = "cli",
    data = glob([
        "_cli/template/**",
        "cmake/*.cmake",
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
        "_check/fuzz/native/accesses.c",
        "_check/fuzz/native/shared.h",
        "_check/fuzz/native/trace.c",
    ],
    copts = ["-O2"],
    linkstatic = True,
    visibility = ["//tools/private:__pkg__"],
)
