import random

from absl.testing import absltest

from tf_opkit._toolchain import precompile

USUAL = '#include "tensorflow/core/framework/op_kernel.h"\n'
HARMLESS = [
  "\n",
  "// #define A\n",
  "/* a\n * #if */",
  "#include <vector>\r\n",
  '# include "absl/a/b.h"\n',
]
HARMFUL = [
  "#define EIGEN_USE_THREADS\n",
  "#if A\n",
  "int a;\n",
  '#include "mine.h"\n',
  "#include <Python.h>\n",
  "// goes on \\\n",
  "/* a */ int a; /* b */",
]


class PrecompileTest(absltest.TestCase):
  def is_plain(self, text):
    return precompile.is_plain(
      self.create_tempfile("a.cc", text, encoding="utf-8-sig").full_path
    )

  def test_one_harmful_line_anywhere_is_enough(self):
    choose = random.Random(0)
    for _ in range(300):
      lines = choose.choices(HARMLESS, k=choose.randrange(6))
      self.assertTrue(self.is_plain("".join(lines) + USUAL), lines)
      self.assertFalse(self.is_plain("".join(lines)), lines)
      lines.insert(choose.randint(0, len(lines)), choose.choice(HARMFUL))
      self.assertFalse(self.is_plain("".join(lines) + USUAL), lines)

  def test_what_fits(self):
    self.assertTrue(self.fits(USUAL, "-DA", "-Wall"))
    self.assertTrue(self.fits("#if GOOGLE_CUDA\n#define A\n#endif\n" + USUAL))
    self.assertFalse(self.fits("#define EIGEN_USE_THREADS\n" + USUAL))
    self.assertFalse(self.fits('#include "mine.h"\n' + USUAL))
    self.assertFalse(self.fits(USUAL, "-O3"))
    self.assertTrue(self.fits(USUAL, "-std=c++11", "-DGOOGLE_CUDA=1"))
    self.assertFalse(self.fits("#if A\n#endif\n" + USUAL, "-DGOOGLE_CUDA=1"))
    self.assertFalse(self.fits(USUAL, name="a.c"))
    folder = self.create_tempdir()
    folder.mkdir("Eigen")
    self.assertFalse(self.fits(USUAL, folder=folder.full_path))

  def fits(self, text, *copts, name="a.cc", folder="absent"):
    source = self.create_tempfile(name, text).full_path
    return precompile.fits(["g++", "-I", folder, *copts], source, copts, [])


if __name__ == "__main__":
  absltest.main()
