"""Precompiles the headers that op sources usually start with.

Each of those headers gets a twin, in a folder that sources search first. The twin
only includes the real header, but has the precompiled file beside it. GCC takes
that file if the header is a source's first include and no macro defined so far
would change its meaning; otherwise it reads the twin, with the same result.

A source that first includes standard headers would miss it. So if all of a library's
sources start that plainly, a flag makes a twin their first include.
"""

load("@bazel_tools//tools/build_defs/cc:action_names.bzl", "ACTION_NAMES")
load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain", "use_cpp_toolchain")
load("@opkit_tensorflow//:facts.bzl", "FACTS")
load(":flags.bzl", "STANDARD")
load(":toolchain.bzl", "TOOLCHAIN_ATTRS", "run_step")

visibility("//tools/...")

def _precompile(ctx, toolchain):
    source = ctx.actions.declare_file(ctx.label.name + ".h")
    output = ctx.actions.declare_file(source.basename + ".gch")
    ctx.actions.write(source, "".join(['#include "{}"\n'.format(h) for h in FACTS["usual_headers"]]))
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
                             ctx.attr.copts + [STANDARD, "-xc++-header"],
        system_include_directories = context.system_includes,
        preprocessor_defines = context.defines,
        use_pic = True,
    )
    action = dict(feature_configuration = features, action_name = ACTION_NAMES.cpp_compile)
    ctx.actions.run(
        executable = cc_common.get_tool_for_action(**action),
        arguments = cc_common.get_memory_inefficient_command_line(variables = variables, **action),
        env = cc_common.get_environment_variables(variables = variables, **action),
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
        for header in FACTS["usual_headers"]:
            twin = ctx.actions.declare_file("{}/{}".format(ctx.label.name, header))
            link = ctx.actions.declare_file(twin.basename + ".gch", sibling = twin)
            ctx.actions.write(twin, '#pragma GCC system_header\n#include_next "{}"\n'.format(header))
            ctx.actions.symlink(output = link, target_file = precompiled)
            files += [twin, link]
    folder = [ctx.bin_dir.path, ctx.label.workspace_root, ctx.label.package, ctx.label.name]
    return [
        DefaultInfo(files = depset(files)),
        platform_common.TemplateVariableInfo({
            "OPKIT_USUAL_HEADERS": "/".join([part for part in folder if part]),
        }),
    ]

precompiled_header = rule(
    _precompiled_header_impl,
    attrs = {
        "copts": attr.string_list(),
        "headers": attr.label(providers = [CcInfo]),
        "_cc_toolchain": attr.label(default = "@bazel_tools//tools/cpp:current_cc_toolchain"),
    },
    fragments = ["cpp"],
    toolchains = use_cpp_toolchain(),
)

def _preamble_flags_impl(ctx):
    output = ctx.actions.declare_file(ctx.label.name + ".txt")
    sources = [file for file in ctx.files.srcs if file.extension in ("c", "cc", "cpp", "cxx", "c++", "C", "S")]
    run_step(
        ctx,
        "preamble",
        request = {"output": output.path, "sources": [file.path for file in sources]},
        inputs = [depset(sources)],
        outputs = [output],
        mnemonic = "TfPreamble",
    )
    return [DefaultInfo(files = depset([output]))]

preamble_flags = rule(
    _preamble_flags_impl,
    doc = "A file with that flag, or an empty one, for the compiler's `@file`.",
    attrs = TOOLCHAIN_ATTRS | {"srcs": attr.label_list(allow_files = True)},
    toolchains = use_cpp_toolchain(),
)
