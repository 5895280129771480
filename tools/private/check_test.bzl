"""tf_custom_op_check_test."""

load(":python.bzl", "tf_py_test")

visibility("//tools/...")

_MAIN = Label("//tools/private:check_test_main.py")

_TRACED = str(Label("//tools/private:traced"))

_tracing = transition(
    implementation = lambda _, __: {_TRACED: True, "//command_line_option:strip": "never"},
    inputs = [],
    outputs = [_TRACED, "//command_line_option:strip"],
)

def _instrumented_impl(ctx):
    # Use other names, as the test's runfiles also hold the uninstrumented build.
    built = ctx.attr.library[0][DefaultInfo]
    link = ctx.actions.declare_file(ctx.label.name + ".so")
    ctx.actions.symlink(output = link, target_file = ctx.file.library)
    files = built.default_runfiles.files.to_list() + [ctx.file.library]
    others = {"opkit_instrumented/" + file.path: file for file in files}
    return [DefaultInfo(files = depset([link]), runfiles = ctx.runfiles([link], root_symlinks = others))]

_instrumented = rule(
    _instrumented_impl,
    doc = "`library`, rebuilt with coverage instrumentation and line numbers.",
    attrs = {"library": attr.label(allow_single_file = True, cfg = _tracing)},
)

def tf_custom_op_check_test(
        name,
        library,
        imports = [],
        samples = None,
        data = [],
        tags = [],
        budget = None,
        ignore = [],
        instrument = True,
        allow_unexercised = False,
        **kwargs):
    """A test that runs the fuzzer, `opkit check`. It fails on an error, or if no op ran.

    Args:
      name: The test's name.
      library: The op library.
      imports: Python modules to import first, which `deps` must provide.
      samples: A Python file that sets SAMPLES.
      data: Other files needed at run time.
      tags: The test's tags. `noasan` is added, as the fuzzer has its own memory checks.
      budget: Seconds to spend searching for valid inputs to an op that rejects most.
      ignore: Kinds of finding to suppress.
      instrument: Whether to rebuild a `tf_custom_op_library` with coverage
        instrumentation, which guides the fuzzer.
      allow_unexercised: Whether to pass even if no op ran.
      **kwargs: Passed to `tf_py_test`.
    """
    checked = name + "_opkit_instrumented" if instrument else library
    if instrument:
        _instrumented(
            name = checked,
            library = library,
            tags = ["manual"],
            testonly = True,
            visibility = ["//visibility:private"],
        )
    args = ["'$(rootpath {})'".format(checked)]
    args += ["--samples='$(rootpath {})'".format(samples)] if samples else []
    args += ["--budget={}".format(budget)] if budget != None else []
    args += ["--allow-unexercised"] if allow_unexercised else []
    tf_py_test(
        name = name,
        srcs = [_MAIN],
        main = _MAIN,
        args = args + ["--import=" + x for x in imports] + ["--ignore=" + x for x in ignore],
        data = data + depset([checked, library]).to_list() + ([samples] if samples else []),
        # The checker starts a simulated GPU of its own.
        env = {"OPKIT_SIMULATE_GPU": ""} | kwargs.pop("env", {}),
        tags = tags + ["noasan"],
        **kwargs
    )
