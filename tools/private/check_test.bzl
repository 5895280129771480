"""tf_custom_op_check_test."""

load(":python.bzl", "tf_py_test")

visibility("//tools/...")

_MAIN = Label("//tools/private:check_test_main.py")

def tf_custom_op_check_test(name, library, imports = [], samples = None, data = [], tags = [], **kwargs):
    """A test that runs `opkit check`. It fails on an error, or if no op was exercised.

    Args:
      name: The test's name.
      library: The op library.
      imports: Python modules to import first, which `deps` must provide.
      samples: A Python file that sets SAMPLES.
      data: Other files needed at run time.
      tags: The test's tags. It gains `noasan`, as it guards memory in its own way.
      **kwargs: Passed to `tf_py_test`.
    """
    tf_py_test(
        name = name,
        srcs = [_MAIN],
        main = _MAIN,
        args = [
            "'$(rootpath {})'".format(library),
            "'$(rootpath {})'".format(samples) if samples else "-",
        ] + imports,
        data = data + [library] + ([samples] if samples else []),
        tags = tags + ["noasan"],
        **kwargs
    )
