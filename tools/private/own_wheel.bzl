"""This repository's own wheel."""

load(":toolchain.bzl", "LOCAL", "TENSORFLOW")
load(":wheel.bzl", "wheel_file_name")

visibility("//tools/...")

def _own_wheel_impl(ctx):
    output = ctx.actions.declare_file(wheel_file_name(ctx, "tf-opkit", ctx.attr.version))
    inputs = [ctx.file.sources] + ctx.files.libraries
    ctx.actions.run(
        executable = ctx.executable._packer,
        arguments = [file.path for file in [output] + inputs],
        inputs = inputs,
        outputs = [output],
        execution_requirements = {LOCAL: "1"},
        use_default_shell_env = True,
        mnemonic = "TfOpWheel",
        toolchain = None,
    )
    return [DefaultInfo(files = depset([output]))]

own_wheel = rule(
    _own_wheel_impl,
    doc = "Runs //tools:opkit_wheel. A rule, as the file's name depends on the toolchain.",
    attrs = {
        "libraries": attr.label(),
        "sources": attr.label(allow_single_file = True),
        "version": attr.string(),
        "_packer": attr.label(default = "//tools:opkit_wheel", executable = True, cfg = "exec"),
    },
    toolchains = [TENSORFLOW],
)
