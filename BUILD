load("@rules_python//python:defs.bzl", "py_binary")
load("//tools:internal.bzl", "bool_flag", "wheel_file_name")

package(default_visibility = ["//visibility:public"])

exports_files([
    ".bazelrc",
    ".bazelversion",
])

# Compile `gpu_srcs` and define GOOGLE_CUDA. `--config=cuda` sets it.
bool_flag(
    name = "cuda",
    build_setting_default = False,
)

py_binary(
    name = "demo",
    srcs = ["//python/tf_opkit:_demo.py"],
    main = "_demo.py",
    deps = ["//python:all_ops"],
)

filegroup(
    name = "docs",
    srcs = ["README.md"] + glob(["docs/*.md"]),
    visibility = ["//:__subpackages__"],
)

genrule(
    name = "wheel",
    srcs = [
        "//tf_ops:libraries",
        "@opkit_sources//:sources.tar",
    ],
    outs = [wheel_file_name("tf-opkit", "0.1.0")],
    cmd = "$(execpath //tools:opkit_wheel) $@ $(execpath @opkit_sources//:sources.tar) $(execpaths //tf_ops:libraries)",
    tools = ["//tools:opkit_wheel"],
)
