"""The loader on files that are damaged, edited or meant for elsewhere."""

import os
import pathlib
import random
import re
import shutil
import subprocess
import sys

import tensorflow as tf
from absl.testing import parameterized

import tf_opkit
from tests import support
from tf_opkit._binary import elf, record

TESTDATA = "python/tests/testdata"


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

  def test_a_wrong_byte_in_the_record(self):
    data = bytearray(self.library.data)
    data[self.library.sections[".tf_opkit"].start + 8] ^= 1
    self.assert_refused(bytes(data), "is damaged")

  @parameterized.product(
    section=[
      ".text",
      ".rodata",
      ".data",
      ".data.rel.ro",
      ".rela.dyn",
      ".rela.plt",
      ".init_array",
      ".eh_frame",
      ".gnu.hash",
      ".plt",
    ],
    stripped=[False, True],
  )
  def test_a_wrong_bit_in_what_is_loaded(self, section, stripped):
    library = self.edited("strip") if stripped else self.library
    choose, span = random.Random(0), library.sections[section]
    for _ in range(10):
      data = bytearray(library.data)
      data[choose.randrange(span.start, span.stop)] ^= 1 << choose.randrange(8)
      self.assert_refused(bytes(data), "is damaged")

  def test_a_wrong_bit_in_the_headers_is_refused_or_harmless(self):
    choose, sections = random.Random(0), self.library.sections
    spans = [slice(0, 64 + 56 * len(self.library.segments))]
    spans += [sections[name] for name in (".dynstr", ".dynsym", ".dynamic")]
    places = [
      choose.randrange(span.start, span.stop)
      for span in spans
      for _ in range(4)
    ]
    name = self.library.data.index(b"libtensorflow_framework")
    for at in [39, name, *places]:
      data = bytearray(self.library.data)
      data[at] ^= 128
      support.in_new_process(
        """
          import tf_opkit
          from tf_opkit._load import registry
          try:
            assert tf_opkit.load_library(path).number() == 1
          except tf_opkit.OpLibraryError:
            assert not registry.op_exists("Number")
        """,
        path=self.create_tempfile(content=bytes(data), mode="wb").full_path,
      )

  def edited(self, program, *arguments):
    if not shutil.which(program):
      self.skipTest(f"there is no {program}")
    path = shutil.copyfile(self.library.path, self.create_tempfile().full_path)
    subprocess.run([program, *arguments, path], check=True)
    return elf.Elf(path)

  def test_built_for_another_abi(self):
    source = self.create_tempfile(content=self.stranger, mode="wb").full_path
    record.write(
      record.Record(tf.__version__, "make it", None, "Abseil 1"),
      source,
      source + "2",
      "objcopy",
    )
    self.assert_refused(
      pathlib.Path(source + "2").read_bytes(),
      "another build of TensorFlow.*ABI of Abseil 1",
    )

  def test_a_script_as_the_interpreter(self):
    script = self.create_tempfile(
      content=f'#!/bin/sh\nexec {sys.executable} "$@"\n'
    )
    os.chmod(script, 0o755)
    support.in_new_process(
      "import sys, tf_opkit; sys.executable = script; assert tf_opkit.load_library(path).number() == 1",
      script=script.full_path,
      path=self.create_tempfile(content=self.stranger, mode="wb").full_path,
    )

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

  def test_a_library_without_a_record_built_for_another_tensorflow(self):
    self.assert_refused(
      re.sub(rb"lts_\d{8}", b"lts_20230125", self.stranger),
      f"built for TensorFlow 2.15.*but {tf.__version__} is installed, .*Rebuild",
    )

  def test_a_missing_symbol_is_demangled(self):
    self.assert_refused(
      self.stranger.replace(b"12OpDefBuilder6Output", b"12OpDefBuilder6Outpux"),
      r"tensorflow::OpDefBuilder::Outpux\(std::",
    )

  @parameterized.parameters(
    ["strip"],
    ["patchelf", "--remove-rpath"],
    ["patchelf", "--set-rpath", "/long" * 1000],
    ["patchelf", "--add-needed", "libm.so.6"],
  )
  def test_an_edited_library_keeps_its_version_and_loads(self, *command):
    library = self.edited(*command)
    self.assertEqual(record.read(library).tensorflow, tf.__version__)
    support.in_new_process(
      "import tf_opkit; assert tf_opkit.load_library(path).number() == 1",
      path=library.path,
    )


if __name__ == "__main__":
  tf.test.main()
