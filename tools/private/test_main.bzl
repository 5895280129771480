"""Generates the entry point of a tf_py_test, which then runs the user's main file."""

visibility("//tools/...")

def _in_runfiles(ctx, file):
    path = file.short_path
    return path.removeprefix("../") if path.startswith("../") else ctx.workspace_name + "/" + path

def _test_main_impl(ctx):
    found = ctx.files.main or [file for file in ctx.files.srcs if ("/" + file.short_path).endswith("/" + ctx.attr.default)]
    if len(found) != 1:
        fail("The test needs one file to run: {} in `srcs`, or another in `main`. It has {}.".format(ctx.attr.default, len(found)))

    out = ctx.outputs.out
    path = "../" * _in_runfiles(ctx, out).count("/") + _in_runfiles(ctx, found[0])
    ctx.actions.expand_template(
        template = ctx.file._template,
        output = out,
        substitutions = {'"MAIN"': json.encode(path)},
    )

test_main = rule(
    _test_main_impl,
    attrs = {
        "default": attr.string(doc = "The file among `srcs` to run if there is no `main`."),
        "main": attr.label(allow_files = True),
        "out": attr.output(),
        "srcs": attr.label_list(allow_files = True),
        "_template": attr.label(default = "//third_party/py:startup/test_main.py", allow_single_file = True),
    },
)
