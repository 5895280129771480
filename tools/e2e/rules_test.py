"""Uses the rules from another workspace, which has none of our .bazelrc."""

import json
import os
import pathlib
import re
import shutil
import subprocess
import sys
import tempfile
from xml.etree import ElementTree

from absl.testing import absltest, parameterized
from tools.e2e import nested

from tests import pages


class RulesTest(parameterized.TestCase):
  @classmethod
  def setUpClass(cls):
    super().setUpClass()
    cls.home = pathlib.Path(tempfile.mkdtemp(dir=os.environ["TEST_TMPDIR"]))
    nested.sources(cls.home)
    cls.workspace = cls.home / "my ops"
    shutil.copytree(cls.home / "tf-opkit/tools/e2e/workspace", cls.workspace)
    pages.write_files(cls.workspace)
    cls.addClassCleanup(cls.bazel, "shutdown")

  @classmethod
  def bazel(cls, command, *arguments, fails=False, **env):
    words = nested.bazel(cls.home / "tf-opkit/tools/bazel", cls.home, command)
    if command in ("build", "test"):
      words += ["--sandbox_add_mount_pair=/tmp", "--test_output=errors"]
    env = {"PYTHON_BIN_PATH": sys.executable, **env}
    return nested.run([*words, *arguments], cls.workspace, fails, **env)

  def test_the_tutorial(self):
    self.bazel("test", "//scale:scale_test")
    stub = (self.workspace / "bazel-bin/scale/scale_op.pyi").read_text()
    self.assertRegex(
      stub, r'def scale\(x: .*, factor: float = \.\.\.,.*\n +"""Multiplies'
    )

  def test_filter_shards_and_xml(self):
    self.bazel(
      "test",
      "//scale:scale_test",
      "--test_sharding_strategy=forced=2",
      "--test_filter=test_values",
    )
    reports = sorted(
      self.workspace.glob("bazel-testlogs/scale/scale_test/shard_*/test.xml")
    )
    ran = [
      [case.get("name") for case in ElementTree.parse(r).iter("testcase")]
      for r in reports
    ]
    self.assertCountEqual(ran, [["test_values"], []])

  def test_awkward_libraries_load_and_run(self):
    self.bazel("test", "//:awkward_test")

  def test_ops_link_into_a_cc_program(self):
    self.bazel("test", "//:server_test")

  def test_an_unoptimised_build_destroys_a_resource(self):
    self.bazel(
      "test", "--compilation_mode=dbg", "--copt=-g0", "//:resource_test"
    )

  def test_missing_symbols_fail_the_build(self):
    output = self.bazel("build", "//:missing.so", fails=True)
    self.assertIn("//:missing.so uses symbols that nothing defines", output)
    self.assertIn("\n  my::Nowhere(int, float)\n", output)
    self.assertIn("tensorflow::functor::SetZeroFunctor<", output)
    self.assertIn(
      "add @opkit//third_party/tensorflow:tensorflow_cc to `deps`", output
    )
    self.assertNotIn("Traceback", output)

  @parameterized.parameters(
    ("old_abi_dependency", "-D_GLIBCXX_USE_CXX11_ABI=0"),
    ("bad_op_def", "flaot"),
    ("kernel_twice", "CPU kernel for the op Twice twice"),
    ("old_spelling", "Hint: Keep a plain Tensor"),
  )
  def test_the_build_names_a_mistake(self, library, message):
    self.assertIn(message, self.bazel("build", f"//:{library}.so", fails=True))

  def test_old_spellings_build_with_one_line(self):
    said = self.bazel("build", "//:still_exact.so")
    self.assertEqual(said.count("`opkit port DIR`"), 1, said)

  def test_a_flag_that_the_linker_needs_too_reaches_it(self):
    self.bazel("build", "//:openmp.so")
    self.assertIn(
      b"libgomp", (self.workspace / "bazel-bin/openmp.so").read_bytes()
    )

  def test_flags_reach_nvcc(self):
    if not shutil.which("nvcc"):
      self.skipTest("there is no nvcc")
    self.bazel("build", "--@opkit//:cuda", "//:nvcc_opts_opkit_gpu")

  def test_both_drivers_run_the_same_commands(self):
    said = self.bazel("build", "//:same.so")
    self.assertNotIn("is deprecated", said)
    found = self.bazel(
      "aquery",
      "--output=jsonproto",
      "--include_param_files",
      "--noshow_progress",  # It would land inside the JSON.
      "--ui_event_filters=-info",
      "deps(//:same.so, 4)",
    )
    actions = json.JSONDecoder().raw_decode(found[found.index('{\n  "') :])[0][
      "actions"
    ]
    by_bazel = [
      [
        *a["arguments"],
        *(w for f in a.get("paramFiles", []) for w in f["arguments"]),
      ]
      for a in actions
      if a["mnemonic"] in ("CppCompile", "CppLink")
    ]
    said = nested.run(
      [sys.executable, "-c", LOAD_SOURCES],
      self.workspace,
      PYTHONPATH=self.home / "tf-opkit/python",
      OPKIT_CACHE=os.environ.get("OPKIT_TEST_CACHE", self.home / "cache"),
    )
    self.assertNotIn("is deprecated", said)
    by_load_sources = json.loads(said.splitlines()[-1])
    for word, meaning in [
      ("same.cc", compiling),
      ("macro_first.cc", compiling),
      ("-lrt", linking),
    ]:
      first, second = (
        meaning(*[c for c in commands if any(w.endswith(word) for w in c)])
        for commands in (by_bazel, by_load_sources)
      )
      self.assertEqual(first, second)

  def test_each_folder_of_ops_is_one_library(self):
    found = self.bazel(
      "query",
      "--noimplicit_deps",
      "filter('//tf_ops/.*/.*cc$', deps(@opkit//tf_ops:libraries))",
    )
    root = self.home / "tf-opkit"
    self.assertCountEqual(
      re.findall(r"^@+opkit//(\S+)", found.replace(":", "/"), re.MULTILINE),
      [
        str(path.relative_to(root))
        for path in root.glob("tf_ops/*/*/*.cc")
        if "_test." not in path.name and path.stem != "attr_examples"
      ],
    )

  def test_a_missing_file_names_the_stand_in(self):
    (self.workspace / "skylib").mkdir()
    self.addCleanup(shutil.rmtree, self.workspace / "skylib")
    (self.workspace / "skylib/BUILD").write_text(
      'load("@bazel_skylib//rules:write_file.bzl", "write_file")'
    )
    self.assertIn(
      "@bazel_skylib is TF OpKit's offline stand-in, which has no rules/write_file.bzl",
      self.bazel("build", "//skylib:all", fails=True),
    )

  def test_cuda_tests_are_tagged(self):
    found = self.bazel("query", r"attr(tags, '\bgpu, .*requires-gpu', //:all)")
    self.assertEqual(
      re.findall("^//.*", found, re.MULTILINE), ["//:awkward_test_gpu"]
    )

  def test_cuda_without_nvcc(self):
    output = self.bazel(
      "build",
      "--@opkit//:cuda",
      "//:awkward.so",
      fails=True,
      CUDA_HOME="/absent",
    )
    self.assertIn(
      "needs nvcc, and there is none in CUDA_HOME (/absent)", output
    )

  @parameterized.parameters(
    (
      {"PYTHON_BIN_PATH": "/absent"},
      'PYTHON_BIN_PATH is "/absent", which is not a program',
    ),
    ({"PYTHON_BIN_PATH": "true"}, "does not run as Python"),
    ({"CC": "absent"}, "Cannot find gcc or CC (absent)"),
  )
  def test_with_a_broken_machine(self, env, message):
    self.assertIn(
      message, self.bazel("build", "//:awkward.so", fails=True, **env)
    )

  def test_with_a_tensorflow_that_comes_and_goes(self):
    python = self.home / "venv/bin/python"
    subprocess.run(
      [sys.executable, "-m", "venv", "--without-pip", python.parents[1]],
      check=True,
    )
    query = ("query", "@opkit_tensorflow//:headers")
    self.assertIn(
      "cannot import TensorFlow",
      self.bazel(*query, fails=True, PYTHON_BIN_PATH=python),
    )
    (packages,) = self.home.glob("venv/lib/*/site-packages")
    (packages / "tensorflow/include").mkdir(parents=True)
    for version in ("2.20.0", "2.21.11"):
      (packages / f"tensorflow-{version}.dist-info").mkdir()
      (packages / "tensorflow/__init__.py").write_text(
        FAKE_TENSORFLOW.format(version)
      )
      self.assertIn(
        f"Using TensorFlow {version}",
        self.bazel(*query, PYTHON_BIN_PATH=python),
      )

    # Tests run again after an install, as it adds to their inputs.
    (packages / "new-1.dist-info").mkdir()
    (packages / "new-1.dist-info/METADATA").touch()
    inputs = "labels(data, @opkit_tensorflow//:site_packages)"
    self.assertIn("new-1", self.bazel("query", inputs, PYTHON_BIN_PATH=python))

    shutil.rmtree(python.parents[1])
    self.assertIn(f"from {sys.executable}", self.bazel(*query))


LOAD_SOURCES = """
import json, sys, tf_opkit
commands = []
sys.addaudithook(lambda event, a: event == "subprocess.Popen" and commands.append(list(map(str, a[1]))))
copts = ["-DMINE=1", "-D_GLIBCXX_USE_CXX11_ABI=0", "-Wno-sign-compare"]
tf_opkit.load_sources(["macro_first.cc", "same.cc"], copts=copts, linkopts=["-lrt"])
print(json.dumps([x for x in commands if "-MG" not in x]))  # Less the survey's.
"""

# What Bazel's own toolchain adds to any C++, and what only names a file or a tool.
NOT_THE_PLANS = re.compile(
  r"-(c|o|x|MD|MF|pipe|wrapper|iquote|isystem|include|Wall|W(no-)?(unused-but|free-non).*"
  r"|fstack-protector|fno-omit-frame-pointer|frandom-seed.*|[DU](_FORTIFY_SOURCE|__DATE__|__TIME|OPKIT_COMPILER).*"
  r"|Wno-builtin-macro-redefined|O\d|std=.*|I.*)$"
)


def compiling(command):
  """What a compile command means, whatever its spelling."""
  macros = {}
  for word in command:
    if word.startswith(("-D", "-U")) and not NOT_THE_PLANS.match(word):
      macros[word[2:].partition("=")[0]] = word
  folders = [
    found[0]
    for word in sorted(command, key=lambda word: not word.startswith("-I"))
    if (
      found := re.search(
        r"overrides$|_virtual_includes/headers$|(?<=tensorflow/)include.*|environment$",
        word,
      )
    )
    and ("bazel-out" not in word or "_virtual" in word)
  ]
  return {
    "macros": macros,
    "last": [
      [w for w in command if w.startswith(start)][-1]
      for start in ("-O", "-std=")
    ],
    "folders": [
      x.replace("_virtual_includes/headers", "overrides")
      for x in folders
      if x != "environment"
    ],
    "others": {
      w for w in command if re.match("-[^DU]", w) and not NOT_THE_PLANS.match(w)
    },
  }


def linking(command):
  """The flags of a link command that shape the library."""
  words = [
    os.path.basename(word) if ".so" in word else word for word in command
  ]
  return {
    w
    for w in words
    if re.match(r"-shared|-lrt|-Wl,-(z,relro|rpath)|libtensorflow", w)
  }


FAKE_TENSORFLOW = """
__version__ = "{}"
class sysconfig:
  get_lib = lambda: __path__[0]
  get_compile_flags = lambda: ["--std=c++17"]
"""

if __name__ == "__main__":
  absltest.main()
