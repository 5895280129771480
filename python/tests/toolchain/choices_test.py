"""Which compiler, GPUs and TensorFlow a build is for."""

import os
import pathlib
import unittest.mock

from absl.testing import absltest, parameterized

from tf_opkit._errors import BuildError
from tf_opkit._toolchain import compiler, cuda, target


class CompilerTest(parameterized.TestCase):
  @parameterized.parameters(
    ({}, "g++"),
    ({"CC": "clang-16"}, "clang++-16"),
    ({"CC": "ccache x-conda-cc -m64"}, "ccache x-conda-c++ -m64"),
    ({"CC": "tcc"}, "g++"),
    ({"CC": "gcc-9"}, "g++"),
    ({"CC": "clang-16", "CXX": "g++ -O1"}, "g++ -O1"),
    ({"CXX": "my c++"}, "my c++"),
    ({"CXX": "absent"}, ""),
  )
  def test_chosen(self, variables, expected):
    folder = self.create_tempdir()
    for name in ["g++", "clang++-16", "ccache", "tcc", "my c++"]:
      os.chmod(folder.create_file(name), 0o755)
    with unittest.mock.patch.dict(
      os.environ, variables, clear=True, PATH=folder.full_path
    ):
      found = " ".join(compiler.chosen())
    self.assertEqual(found.removeprefix(f"{folder.full_path}/"), expected)


class TargetTest(absltest.TestCase):
  def test_conda_keeps_abseil_and_protobuf_in_the_environment(self):
    prefix = self.create_tempdir()
    prefix.create_file(
      "include/absl/base/options.h",
      "#define ABSL_OPTION_INLINE_NAMESPACE_NAME lts_20250512\n",
    )
    prefix.create_file(
      "include/google/protobuf/stubs/common.h",
      "#define GOOGLE_PROTOBUF_VERSION 6031001\n",
    )
    root = pathlib.Path(prefix, "lib/python3.12/site-packages/tensorflow")
    found = target._describe(root, "2.19.1", ["--std=c++17"])
    self.assertEqual(found.include_dirs[-1], f"{prefix.full_path}/include")
    self.assertEqual(found.abi, "Abseil 20250512, protobuf 6031001")


class CapabilitiesTest(parameterized.TestCase):
  @parameterized.parameters(
    "sm_80,9.0", " SM_80; compute_90, ", "sm_80 9.0 9.0\r\n"
  )
  def test_spellings(self, text):
    self.assertEqual(
      cuda.architecture_flags(text, ["80", "90"]),
      [
        "-gencode=arch=compute_80,code=sm_80",
        "-gencode=arch=compute_90,code=sm_90",
        "-gencode=arch=compute_90,code=compute_90",
      ],
    )

  @parameterized.parameters("3.5", "8,0", "ampere", "sm_80 -o/x")
  def test_refusals(self, text):
    with self.assertRaisesRegex(BuildError, "list of: sm_80, sm_90"):
      cuda.architecture_flags(text, ["80", "90"])

  @parameterized.parameters(
    ("50 60 61 70 75 80 86 89 90", "sm_60,sm_70,sm_80,sm_89,compute_90"),
    ("75 80 86 89 90 100 120", "sm_75,sm_80,sm_89,compute_90"),
    ("35 60 70 75 80 86", "sm_60,sm_70,compute_80"),
    ("100 120", "compute_120"),
  )
  def test_the_default_is_what_the_wheel_and_nvcc_share(
    self, supported, expected
  ):
    wheels = ["60", "70", "80", "89", "90"]
    self.assertEqual(
      cuda.default_capabilities(wheels, supported.split()), expected
    )


if __name__ == "__main__":
  absltest.main()
