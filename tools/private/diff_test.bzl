"""tf_custom_op_diff_test."""

load(":python.bzl", "tf_py_test")

visibility("//tools/...")

_MAIN = Label("//tools/private:diff_test_main.py")

def tf_custom_op_diff_test(name, old, new, tags = [], **kwargs):
    """A test that runs `opkit diff`. It fails if `new` breaks what was saved with `old`.

    Args:
      name: The test's name.
      old: One file: a released library or wheel, or a model's saved_model.pb.
      new: A list of op libraries or wheels.
      tags: The test's tags. `noasan` is added.
      **kwargs: Passed to `tf_py_test`.
    """
    tf_py_test(
        name = name,
        srcs = [_MAIN],
        main = _MAIN,
        args = ["'$(rootpath {})'".format(file) for file in [old] + new],
        data = depset([old] + new).to_list(),
        tags = tags + ["noasan"],
        **kwargs
    )
