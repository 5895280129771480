"""Compiles CUDA sources with nvcc."""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain")
load("@rules_cc//cc:defs.bzl", "CcInfo", "cc_common")
load("//third_party/cuda:toolkit.bzl", "CudaToolkitInfo")
load(":toolchain.bzl", "TOOLCHAINS", "TOOLCHAIN_ATTRS", "info", "run_step", "system_includes")

visibility("//tools/...")

_SOURCE_EXTENSIONS = ["cc", "cpp", "cu", "cxx"]

def if_cuda(if_true, if_false = []):
    """Selects `if_true` under `--config=cuda`, else `if_false`."""
    return select({
        Label("//third_party/cuda:enabled"): if_true,
        "//conditions:default": if_false,
    })

def if_simulated(if_true, if_false = []):
    """Selects `if_true` under `--config=simulated_gpu`, else `if_false`."""
    return select({
        Label("//third_party/cuda:simulated"): if_true,
        "//conditions:default": if_false,
    })

def _words(ctx, flags):
    return [word for flag in flags for word in ctx.tokenize(ctx.expand_make_variables("copts", flag, {}))]

def _cuda_objects_impl(ctx):
    context = cc_common.merge_compilation_contexts(
        compilation_contexts = [dep[CcInfo].compilation_context for dep in ctx.attr.deps],
    )
    root = ctx.label.workspace_root or "."
    includes = [root, ctx.bin_dir.path + "/" + root] + context.quote_includes.to_list()
    folders = ["/".join([root, ctx.label.package, folder]) for folder in ctx.attr.includes]
    folders += context.includes.to_list()

    # The plan names TensorFlow's own folders.
    tensorflows = Label("@opkit_tensorflow//:headers").workspace_root + "/"
    folders += [folder for folder in system_includes(context).to_list() if tensorflows not in folder]
    options = {
        "copts": ctx.fragments.cpp.copts + ctx.fragments.cpp.cxxopts + _words(ctx, ["-D" + x for x in ctx.attr.defines] + ctx.attr.copts),
        "defines": context.defines.to_list(),
        "include_dirs": folders,
        "nvcc_opts": _words(ctx, ctx.attr.nvcc_opts),
        "quote_dirs": includes,
    }

    headers = [file for file in ctx.files.srcs if file.extension not in _SOURCE_EXTENSIONS]
    objects = []
    for source in ctx.files.srcs:
        if source in headers:
            continue
        output = ctx.actions.declare_file("_objs/{}/{}.pic.o".format(
            ctx.label.name,
            source.short_path.removeprefix("../"),
        ))
        run_step(
            ctx,
            "compile_cuda",
            request = {
                "compiler": find_cpp_toolchain(ctx).compiler_executable,
                "options": options,
                "output": output.path,
                "source": source.path,
                "target": info(ctx)["portable_target" if ctx.attr.portable else "target"],
                "toolkit": ctx.attr._toolkit[CudaToolkitInfo].toolkit | {"is_simulated": ctx.attr.simulated},
            },
            inputs = [depset([source] + headers), context.headers],
            outputs = [output],
            mnemonic = "CudaCompile",
            progress_message = "Compiling {} with nvcc".format(source.short_path),
        )
        objects.append(output)
    return [DefaultInfo(files = depset(objects + [h for h in headers if h.extension == "h"]))]

_cuda_objects = rule(
    _cuda_objects_impl,
    attrs = TOOLCHAIN_ATTRS | {
        "copts": attr.string_list(doc = "Only -D, -U and -I reach a source without opkit/op.h."),
        "defines": attr.string_list(),
        "deps": attr.label_list(providers = [CcInfo]),
        "includes": attr.string_list(),
        "nvcc_opts": attr.string_list(),
        "portable": attr.bool(),
        "simulated": attr.bool(),
        "srcs": attr.label_list(allow_files = True),
        "_toolkit": attr.label(default = "@opkit_cuda//:toolkit"),
    },
    fragments = ["cpp"],
    toolchains = TOOLCHAINS,
)

def cuda_objects(name, **kwargs):
    """Object files and headers, for the `srcs` of a C++ rule."""
    _cuda_objects(name = name, simulated = if_simulated(True, False), **kwargs)
