"""What needs no cross-compiler. tools/e2e/platforms_test.py has the rest."""

import _ctypes
import os
import pathlib
import random
import subprocess
import sys

from absl.testing import absltest, parameterized

from tests import support
from tf_opkit._binary import elf, exports
from tf_opkit._build.cross import comparison
from tf_opkit._errors import BuildError
from tf_opkit._ship import other_platforms, settings
from tf_opkit._toolchain import compiler, platforms, target
from tf_opkit._toolchain.cross import expansion
from tf_opkit._toolchain.options import BuildOptions
from tf_opkit._toolchain.plan import Plan

WINDOWS = platforms.ALL["windows-x86_64"]
PORTABLE = """#include "opkit/op.h"
void Copy(opkit::Input<float> x, opkit::Output<float> y) { y[0] = x[0]; }
OPKIT_OP("Copy").Input("x: float").Output("y: float").Shape(opkit::Elementwise)
    .Kernels(Copy)%s;
"""
CLASSIC = '#include "tensorflow/core/framework/op.h"\nREGISTER_OP("Old");'


class RefusalTest(parameterized.TestCase):
  @parameterized.parameters(
    (
      CLASSIC,
      [],
      "op.cc cannot be built for windows-x86_64, as it has classic ops",
    ),
    (PORTABLE % ".OnGpu()", [], "op.cc has GPU kernels.*--no-cuda"),
    (
      PORTABLE % "",
      ["--linkopt=-lz", "--linkopt=-lm"],
      "linked with -lz, which",
    ),
    (PORTABLE % "", ["--copt=-fopenmp"], "linked with -fopenmp"),
    (PORTABLE % "", ["--litert"], "--litert cannot be built for windows"),
    (PORTABLE % "", ["--simulate-gpu"], "--simulate-gpu cannot be built"),
    (PORTABLE % "", ["-o", "op.so"], "must be a .dll file"),
  )
  def test_nothing_is_written_or_downloaded(self, text, flags, message):
    folder = pathlib.Path(self.create_tempdir())
    (folder / "op.cc").write_text(text)
    said = support.opkit(
      *("build", "op.cc", "--platform", "Windows-x86_64", *flags),
      folder=folder,
      env={"PIP_NO_INDEX": "1"},
      status=2 if message.startswith(("--", "must")) else 1,  # 2 is for usage.
    )
    self.assertRegex(said, message)
    self.assertNotIn("download", said)
    self.assertEqual(os.listdir(folder), ["op.cc"])

  def test_a_wheels_library_that_a_command_builds(self):
    command = settings.Command("make", ".", "op.so", cuda=False, portable=True)
    with self.assertRaisesRegex(BuildError, "my._ops cannot .* its command"):
      other_platforms.checked({"my._ops": command}, WINDOWS)

  def test_the_variable_as_people_type_it(self):
    def given(value):
      with absltest.mock.patch.dict(os.environ, OPKIT_PLATFORM=value):
        return platforms.given()

    self.assertEqual(given(" Windows-X86_64\r\n"), WINDOWS)
    self.assertIsNone(given(""))
    self.assertIsNone(given(f"linux-{os.uname().machine}"))
    with self.assertRaisesRegex(
      BuildError, "'win_amd64'.*one of.*windows-x86_64"
    ):
      given("win_amd64")


class ExpansionTest(parameterized.TestCase):
  def tokens(self, text, *defines):
    source = pathlib.Path(self.create_tempdir(), 'my "café".cc')
    source.write_text(text)
    options = BuildOptions(portable=True, defines=defines).with_our_headers()
    plan = Plan(target.PORTABLE, compiler.find(), options)
    command = [*plan.compile(str(source), None), "-E", "-w"]
    found = expansion.tokens(subprocess.check_output(command, text=True))
    self.assertEqual({x.file for x in found}, {str(source)})
    return found

  def test_long_is_found_on_its_line_and_nowhere_else(self):
    narrow = ["long a;", "unsigned long int a;", "f(long(1), 'x');", "INDEX a;"]
    others = [
      *(
        "long long a;",
        "long unsigned long a;",
        "long double a;",
        "int along;",
      ),
      *(
        'f("long \\" long");',
        'f(R"x(long )" long)x");',
        "// long",
        "f(1'000);",
      ),
      *("f('\"', NULL, EOF);", "#pragma long", "", "#if 0\nlong a;\n#endif"),
    ]
    lines = random.Random(0).choices(narrow + others, k=400)
    text = "\n".join(["#include <cstdio>", "#define INDEX long", *lines])
    expected = [
      number
      for number, line in enumerate(text.splitlines(), 1)
      if line in narrow and text.splitlines()[number - 2] != "#if 0"
    ]
    self.assertEqual(
      [x.line for x in expansion.longs(self.tokens(text))], expected
    )

  @parameterized.parameters(
    (".Kernels(Plain)", ".Kernels(Neon<float, 4>)", ""),
    (".Shape([](auto& s) { f(1); })", ".Shape([](auto& s) { g({2}); })", ""),
    ('.Doc("a" "b")', '.Doc("ab")', ""),
    (
      '.Attr("k: int = 1")',
      '.Attr("k: int = 2")',
      '= 1") here, but .Attr("k: int = 2',
    ),
    (".Shape(Elementwise)", ".Shape(SameAsInput)", "SameAsInput) there"),
    (';OPKIT_OP("More")', "", 'the op "More" is declared only here'),
  )
  def test_declarations(self, here, there, expected):
    text = PORTABLE % f"\n#ifdef THERE\n{there}\n#else\n{here}\n#endif\n"
    faults = comparison.of_declarations(
      self.tokens(text), self.tokens(text, "THERE")
    )
    self.assertIn(expected, found := "".join(faults))
    self.assertEqual(bool(found), bool(expected))


class ExportsTest(absltest.TestCase):
  def test_elf_agrees_with_our_other_reader(self):
    path = getattr(_ctypes, "__file__", None) or self.skipTest(
      "ctypes is built in"
    )
    defined = {x.name for x in elf.Elf(path).symbols if x.section and x.name}
    self.assertIn("PyInit__ctypes", defined)
    self.assertEqual(exports.read(path), defined)


class OtherSystemTest(absltest.TestCase):
  def run_as_macos(self, code):
    program = f"import runpy, sys; sys.platform = 'darwin'; {code}"
    env = os.environ | {"PYTHONPATH": str(support.ROOT / "python")}
    done = subprocess.run(
      [sys.executable, "-c", program], capture_output=True, text=True, env=env
    )
    return done.returncode, done.stderr.splitlines()

  def test_one_sentence_says_what_runs(self):
    status, (sentence,) = self.run_as_macos("import tf_opkit")
    self.assertEqual(status, 0)
    self.assertRegex(sentence, "only on Linux, and this is darwin.*wheel")
    command = "runpy.run_module('tf_opkit', run_name='__main__')"
    self.assertEqual(self.run_as_macos(command), (1, [sentence]))
    _, lines = self.run_as_macos(
      "import tf_opkit; tf_opkit.load_library('a.so')"
    )
    self.assertEqual(lines[-1], f"ImportError: {sentence}")


if __name__ == "__main__":
  absltest.main()
