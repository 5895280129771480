"""The two halves of a fast link: skip TensorFlow's symbols, then check by loading."""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain")
load("@rules_cc//cc:defs.bzl", "CcInfo", "cc_common")
load(":op_module.bzl", "OpStubInfo")
load(":toolchain.bzl", "TENSORFLOW", "TOOLCHAINS", "TOOLCHAIN_ATTRS", "info", "run_step")

visibility("//tools/...")

# The check of a portable op reads debug information, so these flags are applied after
# the check.
STRIP_FLAGS = ["-s", "-Wl,-s", "-Wl,-S", "-Wl,--strip-all", "-Wl,--strip-debug"]

def _with_empty_tensorflow_impl(ctx):
    stand_ins = {
        Label("@opkit_tensorflow//:framework"): ctx.file._empty_framework,
        Label("@opkit_tensorflow//:tensorflow_cc"): ctx.file._empty_tensorflow_cc,
    }
    inputs = []
    for linker_input in ctx.attr.library[CcInfo].linking_context.linker_inputs.to_list():
        empty = stand_ins.get(linker_input.owner)
        inputs.append(cc_common.create_linker_input(
            owner = linker_input.owner,
            user_link_flags = ["-Wl,--push-state,--no-as-needed", empty.path, "-Wl,--pop-state"],
            additional_inputs = depset([empty]),
        ) if empty else linker_input)
    copts = ctx.fragments.cpp.copts + ctx.fragments.cpp.cxxopts + ctx.attr.copts
    words = [word for flag in copts for word in flag.split(" ")]
    flags = [word for word in words if word.startswith(tuple(info(ctx)["plan"]["also_for_linker"]))]
    if ctx.attr.traced:
        flags += info(ctx)["plan"]["tracing_link_flags"]
    if ctx.attr.portable:
        flags += info(ctx)["plan"]["portable_link_flags"]
    inputs.append(cc_common.create_linker_input(
        owner = ctx.label,
        user_link_flags = flags + info(ctx)["plan"]["link_flags"],
    ))
    return [CcInfo(linking_context = cc_common.create_linking_context(linker_inputs = depset(inputs, order = "topological")))]

with_empty_tensorflow = rule(
    _with_empty_tensorflow_impl,
    doc = "`library`, linked as the plan says, to empty stand-ins for TensorFlow's huge libraries.",
    fragments = ["cpp"],
    attrs = {
        "copts": attr.string_list(doc = "The flags that `library` was compiled with."),
        "library": attr.label(providers = [CcInfo]),
        "portable": attr.bool(),
        "traced": attr.bool(doc = "Whether it is instrumented for the fuzzer."),
        "_empty_framework": attr.label(
            default = "//third_party/tensorflow:empty/libtensorflow_framework.so.2",
            allow_single_file = True,
        ),
        "_empty_tensorflow_cc": attr.label(
            default = "//third_party/tensorflow:empty/libtensorflow_cc.so.2",
            allow_single_file = True,
        ),
    },
    toolchains = [TENSORFLOW],
)

def _keeping_names_impl(settings, attr):
    if not attr.has_op_h:
        return {}
    return {
        "//command_line_option:linkopt": [x for x in settings["//command_line_option:linkopt"] if x not in STRIP_FLAGS],
        "//command_line_option:strip": "never",
    }

# The check of a portable op reads the names of its kernels' parameters.
_keeping_names = transition(
    implementation = _keeping_names_impl,
    inputs = ["//command_line_option:linkopt"],
    outputs = ["//command_line_option:linkopt", "//command_line_option:strip"],
)

def _checked_op_library_impl(ctx):
    name = ctx.label.name
    folder, slash, base = name.rpartition("/")
    output = ctx.actions.declare_file(name if name.endswith(".so") else "{}{}lib{}.so".format(folder, slash, base))
    label = str(ctx.label).lstrip("@") if not ctx.label.workspace_name else str(ctx.label)
    loaded = ctx.attr.linked[0][DefaultInfo].default_runfiles.files
    request = ctx.actions.args()
    request.use_param_file("@%s", use_always = True)
    request.set_param_file_format("multiline")
    request.add(json.encode({
        "if_without_nvcc": "List it in both srcs and gpu_srcs." if ctx.attr.cuda else "",
        "linked": ctx.file.linked.path,
        "linkopts": ctx.attr.linkopts + ctx.fragments.cpp.linkopts,
        "name": label,
        "objcopy": find_cpp_toolchain(ctx).objcopy_executable,
        "output": output.path,
        "rebuild": "PYTHON_BIN_PATH=$(which python) tools/bazel build " + label,
        "stub": ctx.outputs.stub.path,
    }))
    run_step(
        ctx,
        "finish",
        request = info(ctx)["portable_target" if ctx.attr.portable else "target"],
        arguments = [request],
        # Not even a disk cache may keep the result: whether the library loads depends
        # on the system's libraries.
        execution_requirements = {"no-cache": "1", "requires-worker-protocol": "json", "supports-workers": "1"},
        inputs = [depset([ctx.file.linked]), loaded],
        outputs = [output, ctx.outputs.stub],
        mnemonic = "TfOpCheck",
        progress_message = "Loading %{label} to check it",
    )
    files = [output] + ctx.files.data + [file for file in loaded.to_list() if file != ctx.file.linked]
    runfiles = ctx.runfiles(files).merge_all([
        target[DefaultInfo].default_runfiles
        for target in ctx.attr.data
    ])
    return [DefaultInfo(files = depset([output]), runfiles = runfiles), OpStubInfo(file = ctx.outputs.stub, portable = ctx.attr.portable)]

checked_op_library = rule(
    _checked_op_library_impl,
    doc = "Loads `linked` once, and writes it out with its record and its type stub.",
    attrs = TOOLCHAIN_ATTRS | {
        "cuda": attr.bool(doc = "Whether this is a CUDA build."),
        "data": attr.label_list(allow_files = True),
        "has_op_h": attr.bool(doc = "Whether it may have portable ops."),
        "linked": attr.label(allow_single_file = True, cfg = _keeping_names),
        "linkopts": attr.string_list(doc = "Linker flags. Only those that strip the library are used."),
        "portable": attr.bool(),
        "stub": attr.output(),
    },
    fragments = ["cpp"],
    toolchains = TOOLCHAINS,
)
