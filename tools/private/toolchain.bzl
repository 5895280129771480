"""Runs those of steps.py as build actions."""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain")
load("@opkit_tensorflow//:facts.bzl", "PYTHON")

visibility("//tools/...")

TOOLCHAIN_ATTRS = {
    "_cc_toolchain": attr.label(default = "@bazel_tools//tools/cpp:current_cc_toolchain"),
    "_main": attr.label(
        default = "//tools/private:steps.py",
        allow_single_file = True,
    ),
    "_sources": attr.label(default = "//python/tf_opkit:base_sources"),
}

def run_step(ctx, step, request, inputs, arguments = [], **kwargs):
    """Registers an action.

    Args:
      ctx: The context of a rule that has TOOLCHAIN_ATTRS.
      step: The step's name.
      request: Its arguments, as a dict.
      inputs: A list of depsets of files.
      arguments: More words for its command line.
      **kwargs: Passed to `ctx.actions.run`.
    """
    ctx.actions.run(
        executable = PYTHON,
        arguments = ["-ISB", ctx.file._main.path, step, json.encode(request)] + arguments,
        inputs = depset(transitive = inputs + [find_cpp_toolchain(ctx).all_files]),
        tools = ctx.files._main + ctx.files._sources,
        use_default_shell_env = True,
        **kwargs
    )
