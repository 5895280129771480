"""What a wheel's build starts from: its settings, and TensorFlows to build for."""

import os
import pathlib
import sys
import zipfile
from unittest import mock

from absl.testing import absltest, parameterized

import tf_opkit
from tf_opkit._build import tensorflows
from tf_opkit._ship import settings

if sys.version_info >= (3, 11):
  import tomllib
else:
  import tomli as tomllib


class SettingsTest(parameterized.TestCase):
  def read(self, text):
    self.root = pathlib.Path(self.create_tempdir())
    for name in [
      "a.cc",
      "src/p/__init__.py",
      "k/b.cc",
      "k/[c].cc",
      "k/d/e.cc",
      "k/f.cu.cc",
    ]:
      (self.root / name).parent.mkdir(parents=True, exist_ok=True)
      (self.root / name).touch()
    table = tomllib.loads(text)
    return settings.libraries(table, self.root), settings.versions(table)

  def test_the_options_of_load_sources(self):
    libraries, versions = self.read("""
      tensorflow = "2.20"
      dependencies = ["for hatchling"]
      [libraries."p._ops"]
      srcs = ["k/[c].cc", "k/**/?.cc"]
      gpu_srcs = "k/*.cu.cc"
      defines = { A = 1, B = true }
      copts = "-O3"
    """)
    what = libraries["p._ops"]
    names = [os.path.relpath(x, self.root) for x in what.srcs + what.gpu_srcs]
    self.assertEqual(names, ["k/[c].cc", "k/b.cc", "k/d/e.cc", "k/f.cu.cc"])
    self.assertEqual(
      (what.defines, what.copts, versions), (("A=1", "B=1"), ("-O3",), ["2.20"])
    )

  @parameterized.parameters(
    ("", "lists no library"),
    (
      'tensorflows = ["2.20"]',
      "unknown key 'tensorflows'. Did you mean tensorflow",
    ),
    ('libraries.m.src = ["a.cc"]', "'src'. Did you mean srcs"),
    ("libraries.m.zzz = 1", "Use srcs, gpu_srcs"),
    ('libraries.m.srcs = ["b.cc"]', "srcs names b.cc, but .* has no such file"),
    ('libraries.m.srcs = ["../a.cc"]', "outside the project"),
    ("libraries.m.srcs = [1]", "strings in quotes"),
    ("libraries.m = {}", "nothing to compile"),
    ('libraries.m = ["a.cc"]', "must be a table"),
    ('libraries.p._ops.srcs = ["a.cc"]', "dotted name in quotes"),
    ('libraries.my-ops.srcs = ["a.cc"]', "named as a module"),
    ('libraries.p.srcs = ["a.cc"]', "would replace .*__init__.py"),
    ('libraries.m = { srcs = "a.cc", cuda = "no" }', "true or false"),
    (
      'libraries.m = { srcs = "a.cc", include_dirs = "i" }',
      "include directory",
    ),
    ('libraries.m.command = "make"', "needs both"),
    (
      'libraries.m = { command = "make", output = "a.so", srcs = [] }',
      "key 'srcs'",
    ),
    (
      'libraries.m.srcs = "a.cc"\ntensorflow = [2.20]',
      r"is \[2.2\]. Write strings in quotes",
    ),
  )
  def test_a_mistake_is_named(self, text, pattern):
    with self.assertRaisesRegex(tf_opkit.BuildError, pattern):
      self.read(text)


class TensorflowsTest(parameterized.TestCase):
  def setUp(self):
    super().setUp()
    self.home = pathlib.Path(self.create_tempdir())
    (self.home / "index").mkdir()
    variables = {
      "OPKIT_CACHE": str(self.home / "cache"),
      "OPKIT_TENSORFLOW": "",
      "PIP_FIND_LINKS": str(self.home / "index"),
      "PIP_NO_INDEX": "1",
    }
    self.enter_context(mock.patch.dict(os.environ, variables))

  def publish(self, version, *members):
    """Puts a small stand-in for TensorFlow's wheel where pip looks."""
    name = f"tensorflow-{version}"
    tag = f"cp312-cp312-manylinux_2_27_{os.uname().machine}"
    with zipfile.ZipFile(
      path := self.home / f"index/{name}-{tag}.whl", "w"
    ) as wheel:
      metadata = (
        f"Metadata-Version: 2.1\nName: tensorflow\nVersion: {version}\n"
      )
      wheel.writestr(f"{name}.dist-info/METADATA", metadata)
      wheel.writestr(f"{name}.dist-info/WHEEL", "Wheel-Version: 1.0\n")
      for member in members:
        wheel.writestr(member, "x" * 600_000)
    return path

  def obtain(self, version):
    with tensorflows.obtained([version], cuda=True) as (found,):
      return found

  @parameterized.parameters(
    ("", ["2.17", "2.20"]),
    ("2.22,2.19", ["2.19", "2.22"]),
    (" 2.19.1; 2.22.* ,2.22\r\n", ["2.19.1", "2.22"]),
  )
  def test_the_variable_overrides_the_list(self, text, expected):
    os.environ["OPKIT_TENSORFLOW"] = text
    self.assertEqual(tensorflows.chosen(["2.20", "2.17"]), expected)

  @parameterized.parameters(
    ("2.15", "OPKIT_TENSORFLOW asks for TensorFlow '2.15'.*2.16, 2.17"),
    ("2.2", "unknown"),
    ("--index-url=x", "unknown"),
    ("2.19.0,2.19.1", "one binary for all of 2.19"),
  )
  def test_a_bad_version(self, text, pattern):
    os.environ["OPKIT_TENSORFLOW"] = text
    with self.assertRaisesRegex(tf_opkit.BuildError, pattern):
      tensorflows.chosen([])

  def test_only_what_builds_need_is_kept_and_in_its_own_folder(self):
    wheel = self.publish(
      "2.17.9",
      "tensorflow/libtensorflow_cc.so.2",
      "tensorflow/include/a.h",
      "tensorflow/include/../../../../../stray.h",
      "tensorflow/include/external/llvm/b.h",
      "tensorflow/python/c.py",
    )
    found = self.obtain("2.17")
    self.assertEqual(found.version, "2.17.9")
    kept = [x for x in self.home.rglob("*") if x.suffix in (".h", ".py")]
    include = pathlib.Path(found.root, "include")
    self.assertCountEqual(kept, [include / "a.h", include / "stray.h"])

    (include / "a.h").write_text("damage")
    healed = self.obtain("2.17")
    self.assertLen(
      pathlib.Path(healed.root, "include/a.h").read_text(), 600_000
    )
    wheel.unlink()
    self.assertEqual(self.obtain("2.17"), healed)

  def test_the_cache_keeps_to_its_limit(self):
    os.environ["OPKIT_TENSORFLOW_CACHE_MB"] = "1"
    for version in ["2.17.9", "2.18.9"]:
      self.publish(version, "tensorflow/libtensorflow_cc.so.2")
      last = self.obtain(version)
    self.assertEqual(
      list(self.home.glob("cache/*/*/tensorflow")), [pathlib.Path(last.root)]
    )

  def test_a_failure_is_named_and_leaves_nothing(self):
    with self.assertRaisesRegex(
      tf_opkit.BuildError, "(?s)download tensorflow==2.17.9.*network"
    ):
      self.obtain("2.17.9")
    self.publish("2.17.9", "tensorflow/include/a.h")
    with self.assertRaisesRegex(tf_opkit.BuildError, "lacks its binaries"):
      self.obtain("2.17.9")
    self.assertEqual(os.listdir(self.home / "cache/tensorflows"), ["lock"])


if __name__ == "__main__":
  absltest.main()
