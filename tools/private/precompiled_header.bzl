"""Builds the precompiled header of python/tf_opkit/_toolchain/precompile.py."""

load("@bazel_tools//tools/build_defs/cc:action_names.bzl", "ACTION_NAMES")
load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain")
load("@rules_cc//cc:defs.bzl", "CcInfo", "cc_common")
load(":flags.bzl", "optimize")
load(":toolchain.bzl", "LOCAL", "TOOLCHAINS", "info", "system_includes")

visibility("//tools/...")

PrecompiledInfo = provider(
    "The precompiled header.",
    fields = {
        "folder": "Where the shims are.",
        "include_dirs": "The folders of the headers that it holds.",
    },
)

def _precompile(ctx, toolchain):
    source = ctx.actions.declare_file(ctx.label.name + ".h")
    output = ctx.actions.declare_file(source.basename + ".gch")
    ctx.actions.write(source, info(ctx)["plan"]["precompiled_source"])
    features = cc_common.configure_features(
        ctx = ctx,
        cc_toolchain = toolchain,
        requested_features = ctx.features,
        unsupported_features = ctx.disabled_features,
    )
    context = ctx.attr.headers[CcInfo].compilation_context
    variables = cc_common.create_compile_variables(
        feature_configuration = features,
        cc_toolchain = toolchain,
        source_file = source.path,
        output_file = output.path,
        user_compile_flags = ctx.fragments.cpp.copts + ctx.fragments.cpp.cxxopts +
                             optimize(ctx) + info(ctx)["plan"]["final_flags"] +
                             [info(ctx)["target"]["standard"], "-xc++-header"],
        system_include_directories = system_includes(context),
        preprocessor_defines = depset([x for x in context.defines.to_list() if x not in info(ctx)["plan"]["cuda_defines"]]),
        use_pic = True,
    )
    action = dict(feature_configuration = features, action_name = ACTION_NAMES.cpp_compile)
    ctx.actions.run_shell(
        command = '"$@" || "$@"',  # Retry once, as GCC 12 sometimes crashes while it writes the file.
        arguments = [cc_common.get_tool_for_action(**action)] + cc_common.get_memory_inefficient_command_line(variables = variables, **action),
        env = cc_common.get_environment_variables(variables = variables, **action),
        execution_requirements = {LOCAL: "1"},  # Only this very compiler can read it.
        use_default_shell_env = True,
        inputs = depset([source], transitive = [context.headers, toolchain.all_files]),
        outputs = [output],
        mnemonic = "TfPrecompile",
        progress_message = "Precompiling TensorFlow's headers, once",
    )
    return output

def _precompiled_header_impl(ctx):
    toolchain = find_cpp_toolchain(ctx)
    files = []
    if "gcc" in toolchain.compiler:
        precompiled = _precompile(ctx, toolchain)
        for header, text in info(ctx)["plan"]["precompiled_shims"].items():
            shim = ctx.actions.declare_file("{}/{}".format(ctx.label.name, header))
            link = ctx.actions.declare_file(shim.basename + ".gch", sibling = shim)
            ctx.actions.write(shim, text)
            ctx.actions.symlink(output = link, target_file = precompiled)
            files += [shim, link]
    folder = [ctx.bin_dir.path, ctx.label.workspace_root, ctx.label.package, ctx.label.name]
    return [
        DefaultInfo(files = depset(files)),
        PrecompiledInfo(
            folder = "/".join([part for part in folder if part]),
            include_dirs = system_includes(ctx.attr.headers[CcInfo].compilation_context).to_list(),
        ),
    ]

precompiled_header = rule(
    _precompiled_header_impl,
    attrs = {"headers": attr.label(providers = [CcInfo])},
    fragments = ["cpp"],
    toolchains = TOOLCHAINS,
)
