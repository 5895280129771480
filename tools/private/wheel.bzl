"""tf_custom_op_wheel."""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "use_cpp_toolchain")
load("@opkit_tensorflow//:facts.bzl", "FACTS")
load(":toolchain.bzl", "TOOLCHAIN_ATTRS", "run_step")

visibility("//tools/...")

def wheel_file_name(distribution, version):
    """Returns the name of a wheel for any Python 3 on this kind of machine.

    Args:
      distribution: Its name for pip.
      version: Its version.

    Returns:
      A file name.
    """
    name = distribution.lower().replace("-", "_").replace(".", "_")
    if not name.replace("_", "").isalnum():
        fail("distribution is {}. Use letters, digits, - and _.".format(repr(distribution)))
    if not version[:1].isdigit() or not version.replace(".", "").replace("+", "").isalnum():
        fail("version is {}. Write one such as 1.0.0 or 1.0rc1.".format(repr(version)))
    return "{}-{}-py3-none-linux_{}.whl".format(name, version, FACTS["target"]["machine"])

def _wheel_impl(ctx):
    output = ctx.actions.declare_file(wheel_file_name(ctx.attr.distribution, ctx.attr.version))
    runfiles = ctx.runfiles().merge_all([dep[DefaultInfo].default_runfiles for dep in ctx.attr.deps])
    prefix = ctx.attr.strip_prefix.strip("/") + "/" if ctx.attr.strip_prefix else ""
    files = {}
    for file in runfiles.files.to_list():
        if file.short_path.startswith("_solib_"):
            fail(("{} is a shared library that the wheel would lack. Link it statically, " +
                  "or build the wheel with another tool.").format(file.basename))
        if file.owner.workspace_name == ctx.label.workspace_name:
            if not file.short_path.startswith(prefix):
                fail("{} is outside strip_prefix, {}.".format(file.short_path, prefix))
            files[file.short_path.removeprefix(prefix)] = file

    headers = [("Name", ctx.attr.distribution), ("Version", ctx.attr.version)]
    headers += [("Summary", ctx.attr.summary)] if ctx.attr.summary else []
    headers += [("Requires-Dist", requirement) for requirement in ctx.attr.requires]

    # As extras, or pip would put `tensorflow` on top of `tensorflow-cpu`.
    for extra in ["tensorflow", "tensorflow-cpu"]:
        requirement = '{0}=={1}; extra == "{0}"'.format(extra, FACTS["target"]["version"])
        headers += [("Provides-Extra", extra), ("Requires-Dist", requirement)]
    run_step(
        ctx,
        "package",
        request = {
            "files": {name: file.path for name, file in files.items()},
            "headers": headers,
            "output": output.path,
        },
        inputs = [depset(files.values())],
        outputs = [output],
        mnemonic = "TfOpWheel",
    )
    return [DefaultInfo(files = depset([output]))]

tf_custom_op_wheel = rule(
    _wheel_impl,
    doc = "A wheel of this workspace's files in `deps`, op libraries included.",
    attrs = TOOLCHAIN_ATTRS | {
        "deps": attr.label_list(doc = "The `py_library` targets to pack.", mandatory = True),
        "distribution": attr.string(doc = "Its name for pip.", mandatory = True),
        "requires": attr.string_list(doc = "What pip installs with it."),
        "strip_prefix": attr.string(doc = "The folder that holds the top-level packages."),
        "summary": attr.string(doc = "One line about it."),
        "version": attr.string(mandatory = True),
    },
    toolchains = use_cpp_toolchain(),
)
