"""Passes each compile of a library through the build plan.

Flags that depend on a source's text, such as the precompiled header's, are unknown in
Bazel's analysis phase. A rule also cannot see what the compiler prints. So GCC's
`-wrapper` runs cc1plus under our `compile` step, which adds those flags and shortens
the output. clang has no such flag.
"""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain")
load("//third_party/py:repository.bzl", "quote")
load(":flags.bzl", "optimize")
load(":precompiled_header.bzl", "PrecompiledInfo")
load(":toolchain.bzl", "TOOLCHAINS", "TOOLCHAIN_ATTRS", "info")

visibility("//tools/...")

_SCRIPT = """\
#!/bin/sh
case $1 in */cc1 | */cc1plus) exec {} "$@" ;; esac
exec "$@"
"""

def _compile_wrapper_impl(ctx):
    script = ctx.actions.declare_file(ctx.label.name + ".sh")
    precompiled = ctx.attr._usual_headers[PrecompiledInfo]
    portable = ctx.attr.portable

    # These rule out the precompiled header.
    tracing = info(ctx)["plan"]["tracing_flags"] if ctx.attr.traced else []
    tracing = tracing or (info(ctx)["plan"]["line_numbers"] if ctx.attr.line_numbers else [])
    request = {
        "copts": ctx.attr.copts + tracing,
        "tensorflow_dirs": [] if portable else precompiled.include_dirs,
        "precompiled": "" if portable else precompiled.folder,
        "sources": [file.path for file in ctx.files.srcs],
    }
    words = [info(ctx)["python"], "-ISB", ctx.file._main.path, "compile", json.encode(request)]
    ctx.actions.write(script, _SCRIPT.format(" ".join([quote(w) for w in words])), is_executable = True)

    # GCC splits the flag's value at commas.
    usable = "gcc" in find_cpp_toolchain(ctx).compiler and "," not in script.path
    files = [script, ctx.file._main] + ctx.files._plan + ([] if tracing or portable else ctx.files._usual_headers)
    return [
        DefaultInfo(files = depset(files if usable else [])),
        platform_common.TemplateVariableInfo({
            "OPKIT_FINAL": " ".join(info(ctx)["plan"]["portable_flags" if portable else "final_flags"] + tracing),
            "OPKIT_OPTIMIZE": " ".join(optimize(ctx)),
            "OPKIT_STANDARD": info(ctx)["target"]["standard"],
            "OPKIT_WRAPPER": "-wrapper " + quote(script.path).replace("$", "$$") if usable else "",
        }),
    ]

compile_wrapper = rule(
    _compile_wrapper_impl,
    doc = "The plan's flags, as Make variables, and the inputs that they name.",
    attrs = TOOLCHAIN_ATTRS | {
        "copts": attr.string_list(),
        "line_numbers": attr.bool(),
        "portable": attr.bool(),
        "srcs": attr.label_list(allow_files = True),
        "traced": attr.bool(doc = "Whether to instrument it for the fuzzer."),
        "_plan": attr.label(default = "//python/tf_opkit:compile_sources"),
        "_usual_headers": attr.label(default = ":usual_headers"),
    },
    toolchains = TOOLCHAINS,
)
