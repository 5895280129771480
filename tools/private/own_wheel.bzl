"""This repository's own wheel, with the op libraries that Bazel has built."""

load(":toolchain.bzl", "LOCAL", "TENSORFLOW", "info")
load(":wheel.bzl", "wheel_file_name")

visibility("//tools/...")

_SCRIPT = """
python=$1 output=$PWD/$2 folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
set -e
tar -xf "$3" -C "$folder"
for library in "${@:4}"; do cp "$library" "$folder/tf_ops/${library##*/tf_ops/}"; done
cd "$folder"
"$python" -B -m hatchling build --target wheel >log 2>&1 || { cat log; exit 1; }
mv "dist/${output##*/}" "$output"
"""

def _own_wheel_impl(ctx):
    name = wheel_file_name(ctx, "tf-opkit", ctx.attr.version)
    output = ctx.actions.declare_file(name)
    inputs = [ctx.file.sources] + ctx.files.libraries
    ctx.actions.run_shell(
        command = _SCRIPT,
        arguments = [info(ctx)["python"]] + [file.path for file in [output] + inputs],
        inputs = inputs,
        outputs = [output],
        env = {"OPKIT_PREBUILT_TAG": name.split("-", 2)[2].removesuffix(".whl")},
        execution_requirements = {LOCAL: "1"},
        use_default_shell_env = True,
        mnemonic = "TfOpWheel",
    )
    return [DefaultInfo(files = depset([output]))]

own_wheel = rule(
    _own_wheel_impl,
    doc = "Runs hatchling, which TensorFlow's Python must have. A rule, as the file's name depends on the toolchain.",
    attrs = {
        "libraries": attr.label(),
        "sources": attr.label(allow_single_file = True),
        "version": attr.string(doc = "The version in pyproject.toml."),
    },
    toolchains = [TENSORFLOW],
)
