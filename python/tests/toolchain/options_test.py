"""A build's options, as users give them."""

import pathlib
import random

from absl.testing import absltest

from tf_opkit._toolchain.options import BuildOptions


class OptionsTest(absltest.TestCase):
  def setUp(self):
    super().setUp()
    self.root = pathlib.Path(self.create_tempdir())
    for name in "a.cc", "b.c", "c.cu.cc", "d.cu", "e.h":
      (self.root / name).touch()

  def test_its_arguments_give_the_same_options_again(self):
    choose = random.Random(0)
    choices = {
      "gpu_srcs": [(), "d.cu", ["d.cu", "e.h"]],
      "include_dirs": [(), ".", [self.root]],
      "defines": ["A", {"A": None, "B": True, "C": "x y"}],
      "copts": ["-g", iter(["-O1"]), [pathlib.Path("@flags")]],
      "cuda": [None, True],
      "tensorflow_cc": [False, True],
    }
    for _ in range(200):
      srcs = choose.sample(["a.cc", "b.c", "c.cu.cc"], choose.randint(1, 3))
      given = {
        k: choose.choice(v) for k, v in choices.items() if choose.random() < 0.6
      }
      options = BuildOptions.parse(srcs, root=self.root, **given)
      self.assertEqual(BuildOptions.parse(**options.arguments()), options)

  def test_a_wrong_name_is_refused_with_the_right_ones(self):
    for name in "copt", "portable":
      with self.assertRaisesRegex(TypeError, f"no option '{name}'.*copts"):
        BuildOptions.parse(self.root / "a.cc", **{name: []})


if __name__ == "__main__":
  absltest.main()
