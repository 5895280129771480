"""An op library as a Python module."""

load(":toolchain.bzl", "TENSORFLOW", "info")

visibility("//tools/...")

OpStubInfo = provider("The type stub of an op library, and whether that is portable.", fields = ["file", "portable"])

def _op_modules_impl(ctx):
    files, needed = [], []

    # As in _ship/op_module.py.
    templates = {f.basename: f for f in ctx.files._sources if f.extension == "in"}
    sources = {"_opkit/" + f.path.rpartition("/_runtime/")[2]: f for f in ctx.files._sources if f.extension == "py"}
    sources["__init__.py"] = templates["library.py.in"]
    sources.update({name + ".py": templates["host.py.in"] for name in ["jax", "keras", "torch"]})
    adapters = {f.basename.removesuffix(".so") + "-adapter.so": f for f in ctx.files._adapters}
    for target in ctx.attr.libraries:
        library = target[DefaultInfo].files.to_list()[0]
        module = library.basename.removesuffix(".so")
        if not module.replace("_", "a").isalnum() or module[0].isdigit():
            fail("{} cannot name a Python module. Use letters, digits and _.".format(target.label))
        for name, source in (sources | (adapters if target[OpStubInfo].portable else {}) | {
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
    attrs = {
        "libraries": attr.label_list(providers = [OpStubInfo]),
        "_adapters": attr.label_list(default = [
            "//tf_ops/portable/torch:torch.so",
            "//tf_ops/portable/xla:xla.so",
        ]),
        "_sources": attr.label(default = "//python/tf_opkit:module_sources"),
    },
    toolchains = [TENSORFLOW],
)
