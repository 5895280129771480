import pathlib
import random
import re
import shutil
import subprocess
import textwrap

import tensorflow as tf
from absl.testing import parameterized

import tf_opkit
from tests import support
from tf_opkit._library import elf, record

TESTDATA = "python/tests/testdata"

PRELUDE = """
import os, shutil, unittest
from tf_opkit import OpLibraryError, load_library
os.chdir(folder)

def refused(path, pattern):
  with unittest.TestCase().assertRaisesRegex(OpLibraryError, pattern):
    load_library(path)
"""


class LoaderTest(tf.test.TestCase, parameterized.TestCase):
  """Runs on libraries that carry our record."""

  def setUp(self):
    super().setUp()
    self.folder = pathlib.Path(self.create_tempdir(), "with a spacé")
    self.folder.mkdir()
    for library in support.built(TESTDATA).glob("*.so"):
      (self.folder / library.name).write_bytes(
        self.prepare(library.read_bytes())
      )

  def prepare(self, data):
    return data

  def check(self, code):
    support.in_new_process(PRELUDE + textwrap.dedent(code), folder=self.folder)

  def test_every_way_to_name_a_library_gives_one_module(self):
    self.check("""
        import pathlib
        module = load_library("whole.so")
        assert module.number() == 1
        os.symlink("whole.so", "link.so")
        shutil.copy("whole.so", "copy.so")
        for path in [pathlib.Path("whole.so"), "./whole.so", "link.so", "copy.so"]:
          assert load_library(path) is module
        assert module.number() == 1
    """)

  def test_a_library_that_tensorflow_loaded_already(self):
    self.check("""
        tf.load_op_library("./whole.so")
        assert load_library("whole.so").number() == 1
    """)

  def test_a_taken_op_name_is_refused(self):
    self.check("""
        first = load_library("whole.so")
        refused("op.so", "op.so registers the op Number, which is taken by .*whole.so")
        refused("cos_op.so", "the op Cos, which is taken by TensorFlow itself")
        assert first.number() == 1 and tf.cos(0.0) == 1
    """)

  def test_a_duplicate_kernel_is_refused(self):
    self.check("""
        first = load_library("whole.so")
        refused("kernel.so", "kernel.so registers a CPU kernel for the op Number, and so does .*whole.so")
        refused("cos_kernel.so", "(?s)op Cos, and so does TensorFlow.*Priority.1.")
        assert first.number() == 1 and tf.cos(0.0) == 1
    """)

  def test_kernels_for_other_types_or_priorities_are_welcome(self):
    self.check("""
        first = load_library("whole.so")
        load_library("double_kernel.so")
        assert first.number(tf.float64) == 4
        load_library("override.so")
        assert first.number() == 3
    """)

  def test_kernels_may_come_before_their_op(self):
    self.check("""
        assert not hasattr(load_library("kernel.so"), "number")
        refused("whole.so", "and so does .*kernel.so")
        assert load_library("op.so").number() == 2
    """)

  @parameterized.parameters(1, -1)
  def test_a_library_and_its_dependency_keep_their_own_ops(self, step):
    self.check(f"""
        modules = {{n: load_library(n + ".so") for n in ["dependent", "whole"][::{step}]}}
        assert modules["whole"].number() == 1
        assert modules["dependent"].dependent() == 5
        assert not hasattr(modules["dependent"], "number")
    """)

  def test_a_dependency_is_checked_too(self):
    self.check("""
        load_library("op.so")
        refused("dependent.so", "whole.so registers the op Number")
        os.remove("whole.so")
        refused("dependent.so", "needs whole.so, which was not found")
    """)

  def test_a_rebuilt_library_asks_for_a_restart(self):
    self.check("""
        load_library("op.so")
        os.replace("override.so", "op.so")
        refused("op.so", "has changed since.*Restart")
    """)

  def test_racing_threads_load_one_of_two_rivals(self):
    self.check("""
        from concurrent import futures
        with futures.ThreadPoolExecutor(4) as pool:
          results = [pool.submit(load_library, n) for n in ["whole.so", "op.so"] * 2]
        loaded = [r.result() for r in results if not r.exception()]
        assert len(loaded) == 2 and loaded[0] is loaded[1], results
        assert sum(isinstance(r.exception(), OpLibraryError) for r in results) == 2
    """)


class StrangerTest(LoaderTest):
  """Runs the same on libraries that carry none."""

  def prepare(self, data):
    return data.replace(b".tf_opkit\0", b".stranger\0")


class BadFileTest(tf.test.TestCase, parameterized.TestCase):
  def setUp(self):
    super().setUp()
    self.library = elf.Elf(str(support.built(TESTDATA) / "whole.so"))
    self.stranger = self.library.data.replace(b".tf_opkit\0", b".stranger\0")

  def assert_refused(self, data, pattern):
    path = self.create_tempfile(content=data, mode="wb")
    with self.assertRaisesRegex(tf_opkit.OpLibraryError, pattern):
      tf_opkit.load_library(path)

  def test_not_a_library(self):
    self.assert_refused(b"", "is empty")
    self.assert_refused(b"version https://git-lfs", "not an ELF shared library")
    self.assert_refused(
      self.stranger[:16] + b"\1" + self.stranger[17:], "-shared"
    )
    self.assert_refused(
      self.stranger[:18] + b"\2" + self.stranger[19:], "another processor"
    )
    for path, pattern in [
      ("absent.so", "does not exist"),
      (support.built(TESTDATA), "not a file"),
    ]:
      with self.assertRaisesRegex(tf_opkit.OpLibraryError, pattern):
        tf_opkit.load_library(path)

  def test_truncated_anywhere(self):
    size = len(self.stranger)
    for end in [
      4,
      63,
      64,
      size - 1,
      *random.Random(0).sample(range(4, size), 50),
    ]:
      self.assert_refused(self.stranger[:end], "truncated")

  @parameterized.parameters(".text", ".rodata", ".tf_opkit")
  def test_one_wrong_byte(self, section):
    data = bytearray(self.library.data)
    data[self.library.sections[section].start + 8] ^= 1
    self.assert_refused(bytes(data), "is damaged")

  def test_crashes_when_loaded(self):
    self.assert_refused(
      (support.built(TESTDATA) / "aborts.so").read_bytes(),
      "(?s)crashed.*Abort.*last words",
    )

  def test_built_for_another_tensorflow(self):
    source = self.create_tempfile(content=self.stranger, mode="wb").full_path
    record.write(
      record.Record("2.15.1", "make it", None), source, source + "2", "objcopy"
    )
    self.assert_refused(
      pathlib.Path(source + "2").read_bytes(),
      f"built for TensorFlow 2.15.1, but {tf.__version__} is installed.\nRebuild it with: make it",
    )

  def test_a_stranger_built_for_another_tensorflow(self):
    self.assert_refused(
      re.sub(rb"lts_\d{8}", b"lts_20230125", self.stranger),
      f"built for TensorFlow 2.15.*but {tf.__version__} is installed. Rebuild",
    )

  def test_a_missing_symbol_is_demangled(self):
    self.assert_refused(
      self.stranger.replace(b"12OpDefBuilder6Output", b"12OpDefBuilder6Outpux"),
      r"tensorflow::OpDefBuilder::Outpux\(std::",
    )

  def test_a_stripped_library_keeps_its_version_and_loads(self):
    path = shutil.copyfile(self.library.path, self.create_tempfile().full_path)
    subprocess.run(["strip", path], check=True)
    self.assertEqual(record.read(elf.Elf(path)).tensorflow, tf.__version__)
    support.in_new_process(
      "import tf_opkit; assert tf_opkit.load_library(path).number() == 1",
      path=path,
    )


if __name__ == "__main__":
  tf.test.main()
