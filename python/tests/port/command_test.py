"""The diff, the list of problems, and what `--write` does to files."""

import os
import pathlib
import random
import shutil
import subprocess
import sys
from unittest import mock

from absl.testing import absltest, parameterized

from tests.port import library

# For each kind of file: lines as they are, and as they must become.
LINES = {
  ".cc": [
    ("// {}: tensorflow::Status::OK()",) * 2,
    ('const char* text = "{} Status::OK()";',) * 2,
    ("int x;",) * 2,
    ("",) * 2,
    (
      "return tensorflow::Status::OK();  // {}",
      "return absl::OkStatus();  // {}",
    ),
    ('#include "third_party/eigen3/Eigen/Core"', '#include "Eigen/Core"'),
  ],
  ".py": [
    ("# {}: tf.NoGradient('A')",) * 2,
    ("text = '''{}\ntf.NoGradient('A')'''",) * 2,
    ("x = 1",) * 2,
    ("",) * 2,
    ("f('{}'); tf.NoGradient('A')", "f('{}'); tf.no_gradient('A')"),
    ("print '{}', \\\n  x  # x", "print('{}', \\\n  x)  # x"),
  ],
  "/BUILD": [
    ("# {}: //tensorflow/core:lib",) * 2,
    ("",) * 2,
    (
      'f(doc = "{}", deps = ["//tensorflow/core:lib"])',
      'f(doc = "{}", deps = ["@opkit//third_party/tensorflow:framework"])',
    ),
    (
      'f(\n  deps = [\n    "@cub_archive//:cub",  # {}\n    ":a",\n  ],\n)',
      'f(\n  deps = [\n    ":a",\n  ],\n)',
    ),
  ],
}
FIRST_LINES = {".py": [("import tensorflow as tf\ntf.load_op_library(x)",) * 2]}
WORDS = {
  "utf-8": "größe 形状\u2028",
  "utf-8-sig": "größe",
  "latin-1": "größe\x85",
  "gbk": "形状",
  "koi8-r": "форма",
}
NAMES = ["plain", "two words", 'quo"te', "größe", "back\\slash"]


def random_file(rng, suffix):
  """Returns its bytes before and after the port."""
  encoding, end = rng.choice(list(WORDS)), rng.choice(["\n", "\r\n"])
  lines = FIRST_LINES.get(suffix, []) + rng.choices(
    LINES[suffix], k=rng.randint(1, 30)
  )
  last = rng.choice(["", "\n"])
  return [
    ("\n".join(x) + last)
    .replace("{}", WORDS[encoding])
    .replace("\n", end)
    .encode(encoding)
    for x in zip(*lines, strict=True)
  ]


class CommandTest(library.PortTest):
  @parameterized.parameters(range(8))
  def test_only_the_breaks_change_in_any_encoding(self, seed):
    rng = random.Random(seed)
    files = {
      f"{name}{suffix}": random_file(rng, suffix)
      for name in NAMES
      for suffix in LINES
    }
    old = {name: x[0] for name, x in files.items()}
    new = {name: x[1] for name, x in files.items()}
    self.write(old)
    diff = self.run_port().stdout_bytes
    self.assertEqual(self.contents(), old)
    for tool in ["patch", "--binary", "--fuzz=0", "-sp1"], ["git", "apply"]:
      if shutil.which(tool[0]):
        copy = shutil.copytree(self.root, self.home / tool[0])
        subprocess.run(
          tool, input=diff, cwd=copy, check=True, capture_output=True
        )
        self.assertEqual(self.contents(copy), new, tool)
    self.port({})
    self.assertEqual(self.contents(), new)

  def test_added_lines_have_the_files_line_ends(self):
    test = b"import tensorflow as tf\r\nimport ops\r\ntf.constant(1).eval()"
    self.port({"ops.py": "tf.load_op_library(x)", "ops_test.py": test})
    self.assertEqual(
      self.contents()["ops_test.py"],
      b"import tensorflow.compat.v1 as tf\r\nimport ops\r\n\r\n"
      b"tf.disable_v2_behavior()\r\n\r\ntf.constant(1).eval()",
    )

  def test_every_break_is_listed_by_file_and_line(self):
    self.write(
      {"a.cc": library.OP + "\nPersistentTensor t;\n", "b/c.h": library.OP}
    )
    self.assertRegex(
      self.run_port().stderr,
      r"^a.cc:2: .*OkStatus.*\nb/c.h:2: .*\n\nLeft for you:\na.cc:4: .*Persistent.*\n\n"
      r"Add --write to change 2 files. Left for you: 1 problem.\n$",
    )

  def test_it_imports_no_tensorflow_and_names_files_from_the_current_folder(
    self,
  ):
    self.write({"op.cc": library.OP})
    command = [
      sys.executable,
      "-X",
      "importtime",
      "-m",
      "tf_opkit",
      "port",
      "old_ops",
    ]
    path = os.pathsep.join(map(os.path.abspath, sys.path))
    result = subprocess.run(
      command,
      cwd=self.home,
      env=os.environ | {"PYTHONPATH": path},
      capture_output=True,
      text=True,
      check=True,
    )
    self.assertStartsWith(result.stdout, "--- a/old_ops/op.cc\n")
    self.assertNotRegex(result.stderr, r"\|\s+tensorflow\n")

  def test_a_header_of_the_librarys_own_keeps_its_name(self):
    source = '#include "third_party/eigen3/Eigen/Core"\n'
    self.port({"op.cc": source, "third_party/eigen3/Eigen/Core": ""})
    self.assertEqual(self.read("op.cc"), source)

  def test_a_header_that_left_tensorflows_tree_is_found(self):
    source = '#include "tensorflow/contrib/old_ops/kernels/op.h"\n'
    self.port({"ops/op.cc": source, "kernels/op.h": ""})
    self.assertEqual(self.read("ops/op.cc"), '#include "../kernels/op.h"\n')

  def test_the_mode_stays(self):
    self.write({"op.cc": library.OP})
    (self.root / "op.cc").chmod(0o551)
    self.port({})
    self.assertIn("OkStatus", self.read("op.cc"))
    self.assertEqual((self.root / "op.cc").stat().st_mode & 0o777, 0o551)

  def test_links_and_environments_are_left_alone(self):
    self.write(
      {
        "../other/op.cc": library.OP,
        "env/pyvenv.cfg": "",
        "env/op.cc": library.OP,
      }
    )
    (self.root / "folder").symlink_to("../other")
    (self.root / "link.cc").symlink_to("../other/op.cc")
    (self.root / "inside.cc").symlink_to("op.cc")
    (left,) = self.port({"op.cc": library.OP})
    self.assertStartsWith(left, "link.cc:1: This symlink leaves the directory.")
    self.assertEqual(self.read("../other/op.cc"), library.OP)
    self.assertEqual(self.read("env/op.cc"), library.OP)
    self.assertTrue((self.root / "inside.cc").is_symlink())

  def test_a_failed_write_changes_nothing(self):
    script = "g++ -shared a.cc -o a.so"
    self.write({"a.cc": library.OP, "b.cc": library.OP, "make.sh": script})
    before, replace = self.contents(), pathlib.Path.replace

    def fail_on_b(path, target):
      if target.name == "b.cc":
        self.assertIn("OkStatus", self.read("a.cc"))
        raise PermissionError(f"{target} is locked")
      return replace(path, target)

    with mock.patch.object(pathlib.Path, "replace", fail_on_b):
      said = self.run_port("--write", status=1).stderr
    self.assertIn("b.cc is locked. No file was changed.", said)
    self.assertEqual(self.contents(), before)

  def test_utf_16_is_named(self):
    (left,) = self.port({"op.cc": library.OP.encode("utf-16")})
    self.assertStartsWith(left, "op.cc:1: This is UTF-16")

  def test_a_wrong_folder_is_refused(self):
    self.assertIn("does not exist", self.run_port(status=2).stderr)
    self.write({"notes.txt": ""})
    self.assertIn("has no C++", self.run_port(status=1).stderr)


if __name__ == "__main__":
  absltest.main()
