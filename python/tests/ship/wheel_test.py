"""What a wheel holds. tools/e2e/ship_test.py builds and installs real ones."""

import ctypes
import json
import os
import pathlib
import re
import shutil
import subprocess
import unittest.mock

import tensorflow as tf
from absl.testing import parameterized

import tf_opkit
from tests import support
from tf_opkit._binary import elf, record
from tf_opkit._drivers.bazel import wheel
from tf_opkit._runtime import filenames
from tf_opkit._ship import manylinux, op_module, scrubbing, sources
from tf_opkit._toolchain import simulated, target
from tf_opkit._toolchain.options import BuildOptions

WHOLE = "python/tests/testdata/whole.so"


class WheelTest(tf.test.TestCase, parameterized.TestCase):
  def setUp(self):
    super().setUp()
    self.folder = pathlib.Path(self.create_tempdir())
    (self.folder / "ops").mkdir()

  def add(self, name):
    op_module.add_python_files(
      pathlib.Path(
        shutil.copy(support.built(WHOLE), self.folder / "ops" / name)
      )
    )

  def run_with(self, opkit, code, status=0):
    start = f"import sys; sys.path.insert(0, folder); {'' if opkit else 'sys.modules.update(tf_opkit=None)'}"
    return support.in_new_process(
      f"{start}\n{code}", folder=self.folder, status=status
    )

  @parameterized.parameters(True, False)
  def test_the_binary_that_fits_is_loaded(self, opkit):
    self.add(filenames.binary_name(tf.__version__, tf.sysconfig.get_lib()))
    (self.folder / "ops/tensorflow-2.1.so").write_text("not this one")
    output = self.run_with(
      opkit, "import ops; print(ops.__all__, ops.number().numpy())"
    )
    self.assertEqual(output, "['Number', 'number'] 1\n")
    pickled = "import ops, pickle; print(pickle.dumps(ops.number, 0))"
    self.assertIn(r"cops\nnumber\n", self.run_with(opkit, pickled))
    self.assertIn("def number(", (self.folder / "ops/__init__.pyi").read_text())
    own_copy = "import ops; print('ops._opkit' in sys.modules)"
    self.assertEqual(self.run_with(opkit, own_copy), f"{not opkit}\n")
    self.assertFalse((self.folder / "ops/_opkit/portable").exists())

  @parameterized.parameters(True, False)
  def test_a_missing_binary_is_explained(self, opkit):
    self.add("tensorflow-2.14.so")
    self.add("tensorflow-2.15.so")
    self.assertRegex(
      self.run_with(opkit, "import ops", status=1),
      f"ImportError: ops has no binary for TensorFlow {tf.__version__}.* 2.14, 2.15.\n"
      r".* -m pip install 'tensorflow(-cpu)?==2.15.\*'",
    )

  def test_a_second_wheel_with_the_same_op_is_refused_before_it_loads(self):
    self.add(filenames.binary_name(tf.__version__, tf.sysconfig.get_lib()))
    shutil.copytree(self.folder / "ops", self.folder / "rival")
    output = self.run_with(
      False,
      "import importlib, ops\n"
      "try: import rival\n"
      "except ImportError as error: print(error)\n"
      "print(importlib.reload(ops).number().numpy())\n"
      "print('/rival/' in open('/proc/self/maps').read())",
    )
    self.assertRegex(
      output,
      r"^rival registers the op Number, which is taken by .*/ops/tensorflow-.*\n"
      r"1\nFalse\n$",
    )

  def test_another_patch_release_is_accepted_and_another_minor_is_not(self):
    installed = target.installed()
    minor = filenames.release(installed.version)
    self.assertEmpty(record.Record(f"{minor}.99", "", None).misfit(installed))
    for other in [f"{minor}.0-rc0", f"{minor}0.0"]:
      self.assertIn(other, record.Record(other, "", None).misfit(installed))

  def shipped(self, read=(), text="", **options):
    """Returns the sources that a wheel gets, and its sources.json."""
    root, copy = self.folder / "project", self.folder / "ops/sources"
    names = ["k/a.cc", "k/unread.h", "k/later.h", "k/secret.h", "inc/b.h"]
    names += [
      "lib/c.a",
      "lib/d.so.1",
      "env/pyvenv.cfg",
      "env/e.h",
      "unused/f.h",
    ]
    for name in names:
      (root / name).parent.mkdir(parents=True, exist_ok=True)
      (root / name).touch()
    (root / "k/a.cc").write_text(
      f'#if 0\r#include "later.h"\r#include "secret.h"\r#endif\n{text}'
    )
    what = BuildOptions.parse("k/a.cc", cuda=False, root=root, **options)
    is_released = lambda path: "secret" not in path  # noqa: E731
    sources.add(copy.parent, what, read, is_released)
    files = [str(x.relative_to(copy)) for x in copy.rglob("*") if x.is_file()]
    return sorted(files), files and json.loads(
      copy.with_suffix(".json").read_text()
    )

  def test_the_sources_are_those_that_a_build_may_need(self):
    read = [
      "k/../inc/b.h",
      "lib",
      "lib/c.a",
      "env/e.h",
      "/usr/include/stdio.h",
    ]
    files, options = self.shipped(
      read,
      include_dirs=["inc", "unused", "/usr/include"],
      linkopts=[f"-L{self.folder}/project/lib", "-L/usr/lib"],
    )
    self.assertEqual(files, ["inc/b.h", "k/a.cc", "k/later.h", "lib/c.a"])
    self.assertEqual(
      options,
      {
        "srcs": ["k/a.cc"],
        "include_dirs": ["inc", "/usr/include"],
        "linkopts": ["-L./lib", "-L/usr/lib"],
        "cuda": False,
      },
    )

  def test_a_build_that_reads_an_unreleased_file_is_refused(self):
    with self.assertRaisesRegex(
      tf_opkit.BuildError, "reads k/secret.h.*artifacts"
    ):
      self.shipped(["k/secret.h"])

  @parameterized.parameters(
    ({"copts": "-I/home/me"}, "copts has -I/home/me"),
    ({"copts": ["-isystem", "../common"]}, "copts has ../common"),
    ({"copts": "--sysroot=/a"}, "--sysroot=/a"),
    ({"linkopts": "/home/me/a.a"}, "linkopts has /home/me/a.a"),
    ({"linkopts": "-Wl,-rpath,/home/me"}, "/home/me"),
    ({"include_dirs": ".."}, "include_dirs names"),
    ({"read": ["lib/d.so.1"]}, "reads .*lib/d.so.1"),
    ({"read": ["env/e.h"], "text": '#include "env/e.h"'}, "reads .*env/e.h"),
    (
      {"read": ["../out.h"], "text": '#define H "../../out.h"\n#include H'},
      "reads .*/out.h",
    ),
  )
  def test_sources_that_would_not_be_whole_are_refused(self, given, pattern):
    (self.folder / "out.h").touch()
    with self.assertRaisesRegex(
      tf_opkit.BuildError, f"sources = true.*{pattern}"
    ):
      self.shipped(**given)

  @parameterized.parameters("enable", "disable")
  def test_a_binary_forgets_its_builders_folders(self, new_tags):
    # The linker keeps the name `planted` in the end of the path.
    path = "-Wl,-rpath,/home/me/lib:$ORIGIN/../x:/tmp/planted"
    flags = ["-g", path, f"-Wl,--{new_tags}-new-dtags"]
    file = pathlib.Path(self.compiled("a.so", "int planted = 7;", *flags).path)
    self.assertIn(os.fsencode(self.folder), file.read_bytes())
    scrubbing.scrub(file)
    self.assertIn(
      "[$ORIGIN/../x]",
      subprocess.check_output(["readelf", "-d", file], text=True),
    )
    for folder in self.folder, "/home/me", "/tmp/":
      self.assertNotIn(os.fsencode(folder), file.read_bytes())
    self.assertEqual(
      ctypes.c_int.in_dll(ctypes.CDLL(str(file)), "planted").value, 7
    )

  def test_a_commands_binary_may_not_name_the_project(self):
    file = pathlib.Path(
      self.compiled("a.so", "const char* file = __FILE__;").path
    )
    scrubbing.refuse_folders(file, ["/", "/elsewhere", str(self.folder)[1:]])
    with self.assertRaisesRegex(
      tf_opkit.BuildError, "holds the path .*a.c.*-ffile-prefix-map"
    ):
      scrubbing.refuse_folders(file, [str(self.folder)])

  def test_symbol_versions_are_those_that_readelf_shows(self):
    shown = subprocess.check_output(
      ["readelf", "-VW", support.built(WHOLE)], text=True
    )
    found = [
      name for _, name in elf.Elf(str(support.built(WHOLE))).needed_versions
    ]
    self.assertNotEmpty(found)
    self.assertEqual(found, re.findall(r"Name: (\S+) +Flags", shown))

  def test_a_false_tag_is_refused(self):
    whole, dependent = (
      elf.Elf(str(support.built(f"python/tests/testdata/{name}.so")))
      for name in ("whole", "dependent")
    )
    floor, _ = manylinux.floor([whole])
    manylinux.verify([whole], floor)
    with self.assertRaisesRegex(
      tf_opkit.BuildError, f"would be false.*manylinux_2_{floor}"
    ):
      manylinux.verify([whole], floor - 1)
    with self.assertRaisesRegex(tf_opkit.BuildError, "links to .*whole.so"):
      manylinux.verify([dependent], 99)

  def compiled(self, name, text, *flags):
    (source := self.folder / "a.c").write_text(text)
    command = [
      "gcc",
      "-shared",
      "-fPIC",
      source,
      "-o",
      self.folder / name,
      *flags,
    ]
    subprocess.run(command, check=True)
    return elf.Elf(str(self.folder / name))

  def test_never_takes_the_drivers_library(self):
    driver = self.compiled(
      "libcuda.so.1", "int cuInit;", "-Wl,-soname,libcuda.so.1"
    )
    ours = self.compiled(
      "a.so", "extern int cuInit; int* p = &cuInit;", driver.path
    )
    self.assertIn("libcuda.so.1", ours.needed)
    self.assertEmpty(manylinux.foreign(ours))

  def test_never_takes_a_library_for_the_simulated_gpu(self):
    stubs = ["-DOPKIT_FUNCTIONS=F(cudaMalloc)", simulated.STUBS]
    with self.assertRaisesRegex(tf_opkit.BuildError, "cannot be shipped"):
      manylinux.refuse_simulated(self.compiled("a.so", "", *stubs))

  def test_leaves_out_gpu_kernels_only_if_told_to(self):
    self.enter_context(
      unittest.mock.patch.dict(os.environ, CUDA_HOME="/absent")
    )
    with self.assertRaisesRegex(
      tf_opkit.BuildError, "install-nvcc.*OPKIT_CUDA=0"
    ):
      op_module.wants_cuda(None)
    self.assertFalse(op_module.wants_cuda(False))
    os.environ["OPKIT_CUDA"] = "0"
    self.assertEqual(
      [op_module.wants_cuda(x) for x in (None, True)], [False, True]
    )

  @parameterized.parameters(
    ("1.0RC1+x", True), ("1.0x", False), ("1..0", False)
  )
  def test_bazels_wheel_has_a_version_that_pip_takes(self, version, is_valid):
    output = self.folder / f"a-{version}-py3-none-any.whl"
    request = {"output": str(output), "headers": [["Version", version]]}
    request |= {"files": {}, "manylinux": 0, "pin": "2.22.*", "readme": None}
    file = self.create_tempfile(content=json.dumps(request)).full_path
    if is_valid:
      wheel.main(file)
    else:
      with self.assertRaisesRegex(tf_opkit.BuildError, "pip would refuse"):
        wheel.main(file)
    self.assertEqual(output.exists(), is_valid)


if __name__ == "__main__":
  tf.test.main()
