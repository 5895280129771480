"""tf_custom_op_wheel."""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain")
load(":cuda.bzl", "if_simulated")
load(":toolchain.bzl", "TOOLCHAINS", "TOOLCHAIN_ATTRS", "info", "run_step")

visibility("//tools/...")

_README_TYPES = {"md": "text/markdown", "rst": "text/x-rst"}

def wheel_file_name(ctx, distribution, version, platform = "linux"):
    """Returns the name of a wheel for any Python 3 on this kind of machine.

    Args:
      ctx: The context of a rule that has the TensorFlow toolchain.
      distribution: Its name for pip.
      version: Its version.
      platform: Its platform tag, less the machine.

    Returns:
      A file name.
    """
    words = distribution.lower().replace("-", "_").replace(".", "_").split("_")
    if not ("".join(words).isalnum() and words[0] and words[-1]):
        fail("distribution is {}. Use letters and digits, with - or _ between them.".format(repr(distribution)))
    if not version.replace(".", "").replace("+", "").isalnum():
        fail("version is {}. Write one such as 1.0.0 or 1.0rc1.".format(repr(version)))
    name = "_".join([word for word in words if word])
    return "{}-{}-py3-none-{}_{}.whl".format(name, version, platform, info(ctx)["target"]["machine"])

def _headers(ctx):
    headers = [
        ("Name", ctx.attr.distribution),
        ("Version", ctx.attr.version),
        ("Summary", ctx.attr.summary),
        ("Author", ctx.attr.author),
        ("Author-email", ctx.attr.author_email),
        ("License", ctx.attr.license),
        ("Requires-Python", ctx.attr.python_requires),
        ("Description-Content-Type", ctx.file.readme and _README_TYPES.get(ctx.file.readme.extension, "text/plain")),
    ]
    headers += [("Project-URL", "{}, {}".format(*item)) for item in ctx.attr.project_urls.items()]
    headers += [("Classifier", classifier) for classifier in ctx.attr.classifiers]
    headers += [("Requires-Dist", requirement) for requirement in ctx.attr.requires]
    return [header for header in headers if header[1]]

def _wheel_impl(ctx):
    glibc = ctx.attr.manylinux.removeprefix("manylinux_2_")
    if ctx.attr.manylinux and (glibc == ctx.attr.manylinux or not glibc.isdigit() or glibc[0] == "0"):
        fail("manylinux is {}. Write a tag such as manylinux_2_28.".format(repr(ctx.attr.manylinux)))
    name = wheel_file_name(ctx, ctx.attr.distribution, ctx.attr.version, ctx.attr.manylinux or "linux")
    output = ctx.actions.declare_file(name)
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
    for file in ctx.files.license_files:
        files["{}-{}.dist-info/{}".format(name.split("-")[0], ctx.attr.version, file.basename)] = file

    # In a file, as Linux limits an argument to 128 KiB.
    request = ctx.actions.declare_file(ctx.label.name + "_opkit_request.json")
    ctx.actions.write(request, json.encode({
        "files": {path: file.path for path, file in files.items()},
        "headers": _headers(ctx),
        "manylinux": int(glibc or "0"),
        "objcopy": find_cpp_toolchain(ctx).objcopy_executable,
        "output": output.path,
        "pin": info(ctx)["release"] + ("" if info(ctx)["release"] == info(ctx)["target"]["version"] else ".*"),
        "readme": ctx.file.readme and ctx.file.readme.path,
    }))
    run_step(
        ctx,
        "wheel",
        isolated = False,
        request = request.path,
        inputs = [depset(files.values() + ctx.files.readme + [request])],
        outputs = [output],
        mnemonic = "TfOpWheel",
    )
    return [DefaultInfo(files = depset([output]))]

_wheel = rule(
    _wheel_impl,
    attrs = TOOLCHAIN_ATTRS | {
        "author": attr.string(),
        "author_email": attr.string(),
        "classifiers": attr.string_list(),
        "deps": attr.label_list(doc = "The `py_library` targets to pack.", mandatory = True),
        "distribution": attr.string(doc = "Its name for pip.", mandatory = True),
        "license": attr.string(doc = "Its name, such as Apache-2.0."),
        "license_files": attr.label_list(allow_files = True),
        "manylinux": attr.string(doc = "A tag such as manylinux_2_28, which the build verifies."),
        "project_urls": attr.string_dict(doc = "URLs, by their labels."),
        "python_requires": attr.string(doc = "Such as >=3.10."),
        "readme": attr.label(doc = "Its description on a package index.", allow_single_file = True),
        "requires": attr.string_list(doc = "What pip installs with it."),
        "strip_prefix": attr.string(doc = "The folder that holds the top-level packages."),
        "summary": attr.string(doc = "One line about it."),
        "version": attr.string(mandatory = True),
    },
    toolchains = TOOLCHAINS,
)

def tf_custom_op_wheel(name, target_compatible_with = [], **kwargs):
    """A wheel of this workspace's files in `deps`, op libraries included.

    Under `--config=simulated_gpu` it is skipped, as its libraries would run on no real GPU.

    Args:
      name: The target's name.
      target_compatible_with: As for any rule.
      **kwargs: The attributes of the rule above.
    """
    never = if_simulated([Label("@platforms//:incompatible")])
    _wheel(name = name, target_compatible_with = target_compatible_with + never, **kwargs)
