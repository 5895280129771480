"""An op library as a Python module."""

load(":toolchain.bzl", "TOOLCHAINS", "TOOLCHAIN_ATTRS", "info", "run_step")

visibility("//tools/...")

OpStubInfo = provider("The type stub of an op library, and whether the library is portable.", fields = ["file", "portable"])

def _python_files(ctx, module, library):
    """Returns the files that load a library. Which it needs in _opkit depends on its ops."""
    files = [ctx.actions.declare_file("{}/{}.py".format(module, name)) for name in ["__init__", "jax", "keras", "onnxruntime", "torch"]]
    files.append(ctx.actions.declare_directory(module + "/_opkit"))
    run_step(
        ctx,
        "module",
        request = {"folder": files[0].dirname, "library": library.path},
        inputs = [depset([library])],
        outputs = files,
        mnemonic = "TfOpModule",
    )
    return files

def _op_modules_impl(ctx):
    files, needed = [], []
    adapters = {f.basename.removesuffix(".so") + "-adapter.so": f for f in ctx.files._adapters}
    for target in ctx.attr.libraries:
        library = target[DefaultInfo].files.to_list()[0]
        module = library.basename.removesuffix(".so")
        if not module.replace("_", "a").isalnum() or module[0].isdigit():
            fail("{} cannot name a Python module. Use letters, digits and _.".format(target.label))
        files += _python_files(ctx, module, library)
        for name, source in ((adapters if target[OpStubInfo].portable else {}) | {
            "__init__.pyi": target[OpStubInfo].file,
            "portable.so" if target[OpStubInfo].portable else info(ctx)["binary_name"]: library,
        }).items():
            files.append(ctx.actions.declare_file(module + "/" + name))
            ctx.actions.symlink(output = files[-1], target_file = source)
        needed += [f for f in target[DefaultInfo].default_runfiles.files.to_list() if f != library]
    return [DefaultInfo(files = depset(files), runfiles = ctx.runfiles(files + needed))]

op_modules = rule(
    _op_modules_impl,
    doc = "For each library x.so, the Python package x, laid out as in any wheel of ours.",
    attrs = TOOLCHAIN_ATTRS | {
        "libraries": attr.label_list(providers = [OpStubInfo]),
        "_adapters": attr.label_list(default = [
            "//tf_ops/portable/onnxruntime:onnxruntime.so",
            "//tf_ops/portable/torch:torch.so",
            "//tf_ops/portable/xla:xla.so",
        ]),
    },
    toolchains = TOOLCHAINS,
)
