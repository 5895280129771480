load("@rules_python//python:defs.bzl", "py_binary")
load("//tools:internal.bzl", "bool_flag", "if_simulated", "own_wheel")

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

# With that, compile them for the simulated GPU. `--config=simulated_gpu` sets both.
bool_flag(
    name = "simulated_gpu",
    build_setting_default = False,
)

py_binary(
    name = "demo",
    srcs = ["//python:run_demo.py"],
    main = "run_demo.py",
    deps = ["//python:all_ops"],
)

filegroup(
    name = "docs",
    srcs = ["README.md"] + glob(
        ["docs/*.md"],
        allow_empty = True,  # The installed package has none.
    ),
    visibility = ["//:__subpackages__"],
)

own_wheel(
    name = "wheel",
    libraries = "//tf_ops:libraries",
    sources = "@opkit_sources//:sources.tar",
    tags = ["manual"],  # Another Python may lack hatchling.
    target_compatible_with = if_simulated(["@platforms//:incompatible"]),
    version = "0.2.0",
)
