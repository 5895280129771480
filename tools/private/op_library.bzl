"""tf_custom_op_library."""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library")
load(":compile_wrapper.bzl", "compile_wrapper")
load(":cuda.bzl", "cuda_objects", "if_cuda", "if_simulated")
load(":link.bzl", "STRIP_FLAGS", "checked_op_library", "with_empty_tensorflow")
load(":toolchain.bzl", "LOCAL")

visibility("//tools/...")

_FRAMEWORK = Label("//third_party/tensorflow:framework")
_OP_H = Label("//tf_ops/portable")

def _if_traced(if_true, if_false):
    return select({Label("//tools/private:is_traced"): if_true, "//conditions:default": if_false})

_COMMON_ATTRS = [
    "compatible_with",
    "deprecation",
    "features",
    "licenses",
    "restricted_to",
    "target_compatible_with",
    "testonly",
]

def tf_custom_op_library(
        name,
        srcs = [],
        gpu_srcs = [],
        deps = [],
        copts = [],
        linkopts = [],
        gpu_deps = [],
        data = [],
        tags = [],
        visibility = None,
        nvcc_opts = [],
        portable = False,
        **kwargs):
    """Builds a shared library of ops and kernels against the TensorFlow wheel.

    The build loads the library once, so a missing symbol fails it. For the name
    `x.so`, it creates:

    * `x.so`: the library, for `tf_opkit.load_library` or `tf.load_op_library`.
    * `x.pyi`: a type stub of the loaded module, with each op's docs.
    * `x_alwayslink`: a `cc_library`, to link the ops into a C++ program.

    Args:
      name: The library's file name. `x` without `.so` gives `libx.so`.
      srcs: C++ sources and headers.
      gpu_srcs: CUDA sources and their headers, used only in a CUDA build. A
        portable op's source that has GPU kernels goes both here and in `srcs`.
      deps: Any `cc_library` targets. TensorFlow's framework library is added for you.
      copts: Compiler flags. The wheel's C++ standard and ABI macros override them.
      linkopts: Linker flags.
      gpu_deps: More `deps`, used only in a CUDA build.
      data: Files that the ops read at run time.
      tags: Tags of the targets above.
      visibility: Visibility of the targets above.
      nvcc_opts: Flags for nvcc.
      portable: Whether its ops are written with opkit/op.h. It is then built without
        TensorFlow's headers and libraries, and one binary serves every supported
        version.
      **kwargs: `additional_linker_inputs`, and attributes of `cc_library`.
    """
    stem = name.removesuffix(".so")
    common = {key: kwargs.pop(key) for key in _COMMON_ATTRS if key in kwargs}
    public = dict(common, tags = tags, visibility = visibility)
    private = dict(common, tags = depset(tags + ["manual"]).to_list(), visibility = ["//visibility:private"])
    linker_inputs = kwargs.pop("additional_linker_inputs", [])
    cxxopts = kwargs.pop("cxxopts", [])
    kwargs.pop("alwayslink", None)
    kwargs.pop("linkstatic", None)

    has_op_h = portable or (type(deps) == "list" and _OP_H in [native.package_relative_label(x) for x in deps])

    # Depend on the framework through an extra library, so that `deps` may list it too
    # without a duplicate label.
    cc_library(
        name = stem + "_opkit_deps",
        deps = (if_cuda([Label("//third_party/cuda:runtime")]) if gpu_srcs or gpu_deps or not portable else []) +
               ([_OP_H] if portable else [_FRAMEWORK] + if_cuda([Label("//tf_ops/streams:tensorflow_streams")])),
        **private
    )
    deps = deps + [stem + "_opkit_deps"]
    if gpu_deps:
        cc_library(name = stem + "_opkit_gpu_deps", deps = gpu_deps, **private)
        deps += if_cuda([stem + "_opkit_gpu_deps"])
    if gpu_srcs:
        cuda_objects(
            name = stem + "_opkit_gpu",
            srcs = gpu_srcs,
            copts = copts + cxxopts,
            nvcc_opts = nvcc_opts,
            defines = kwargs.get("defines", []) + kwargs.get("local_defines", []),
            includes = kwargs.get("includes", []),
            deps = deps,
            portable = portable,
            **private
        )
        if type(srcs) == "list" and type(gpu_srcs) == "list":
            # In a classic library, a label in both may be a group of headers.
            both = [x for x in gpu_srcs if portable or x.endswith((".cc", ".cpp", ".cxx"))]
            srcs = if_cuda([x for x in srcs if x not in both or x.endswith((".h", ".hpp"))], srcs)
    wrapper = stem + "_opkit_wrapper"
    compile_wrapper(
        name = wrapper,
        srcs = srcs,
        copts = copts + cxxopts,
        # Only host code that launches kernels needs line numbers, and they slow the
        # compile.
        line_numbers = if_simulated(bool(gpu_srcs), False),
        portable = portable,
        traced = _if_traced(True, False),
        **private
    )
    kwargs["toolchains"] = kwargs.get("toolchains", []) + [wrapper]

    # Pass the wrapper as an input, not through `deps`. Otherwise a change to it would
    # leave stale objects.
    kwargs["additional_compiler_inputs"] = kwargs.get("additional_compiler_inputs", []) + [wrapper]

    cc_library(
        name = stem + "_alwayslink",
        srcs = srcs + if_cuda([stem + "_opkit_gpu"] if gpu_srcs else []),
        copts = ["$(OPKIT_OPTIMIZE)"] + copts + ["$(OPKIT_FINAL)", "$(OPKIT_WRAPPER)"],
        cxxopts = cxxopts + ["$(OPKIT_STANDARD)"],
        # Other linker flags, such as a version script, are for the .so alone.
        linkopts = [f for f in linkopts if f.startswith(("-l", "-L"))] if type(linkopts) == "list" else [],
        deps = deps,
        alwayslink = True,
        linkstatic = True,
        **(kwargs | public | {"tags": depset(tags + [LOCAL]).to_list()})
    )
    with_empty_tensorflow(
        name = stem + "_opkit_link_inputs",
        copts = copts + cxxopts,
        library = stem + "_alwayslink",
        portable = portable,
        traced = _if_traced(True, False),
        **private
    )
    cc_binary(
        name = stem + "_opkit_unchecked.so",
        additional_linker_inputs = linker_inputs,
        linkopts = [x for x in linkopts if x not in STRIP_FLAGS] if type(linkopts) == "list" else linkopts,
        linkshared = True,
        deps = [stem + "_opkit_link_inputs"] + _if_traced([Label("//tools/private:trace")], []),
        **private
    )
    checked_op_library(
        name = name,
        cuda = if_cuda(True, False),
        data = data,
        has_op_h = has_op_h,
        linked = stem + "_opkit_unchecked.so",
        linkopts = linkopts,
        portable = portable,
        stub = stem + ".pyi",
        **public
    )
