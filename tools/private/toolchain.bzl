"""What our rules know of TensorFlow, and the actions that run steps.py."""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain", "use_cpp_toolchain")

visibility("//tools/...")

TENSORFLOW = Label("//third_party:tensorflow_toolchain_type")
TOOLCHAINS = use_cpp_toolchain() + [TENSORFLOW]

# A tag or execution requirement for anything that uses this machine's Python or
# TensorFlow by path. Bazel then neither runs it remotely nor shares its results.
LOCAL = "no-remote"

TOOLCHAIN_ATTRS = {
    "_main": attr.label(
        default = "//tools/private:steps.py",
        allow_single_file = True,
    ),
    "_sources": attr.label(default = "//python/tf_opkit:action_sources"),
}

def info(ctx):
    """Returns the result of the `describe` step, plus the key "python"."""
    return ctx.toolchains[TENSORFLOW].info

def system_includes(context):
    """Returns the folders that a compilation context passes by -isystem."""
    return depset(transitive = [context.system_includes, context.external_includes])

def run_step(ctx, step, request, inputs, arguments = [], execution_requirements = {}, isolated = True, **kwargs):
    """Registers an action.

    Args:
      ctx: The context of a rule that has TOOLCHAIN_ATTRS and TOOLCHAINS.
      step: The step's name.
      request: Its arguments, as a dict.
      inputs: A list of depsets of files.
      arguments: More command-line arguments.
      execution_requirements: Requirements in addition to LOCAL.
      isolated: Whether it needs only the standard library.
      **kwargs: Passed to `ctx.actions.run`.
    """
    ctx.actions.run(
        executable = info(ctx)["python"],
        execution_requirements = execution_requirements | {LOCAL: "1"},
        toolchain = TENSORFLOW,
        arguments = ["-ISB" if isolated else "-B", ctx.file._main.path, step, json.encode(request)] + arguments,
        inputs = depset(transitive = inputs + [find_cpp_toolchain(ctx).all_files]),
        tools = ctx.files._main + ctx.files._sources,
        use_default_shell_env = True,
        **kwargs
    )
