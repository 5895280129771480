"""The pyproject.toml that is generated from a Makefile or a shell script."""

import unittest

from absl.testing import absltest, parameterized

from tests import support
from tests.port import library
from tf_opkit._ship import settings

try:
  import tomlkit
  from hatchling.builders import wheel
except ImportError:
  raise unittest.SkipTest("this Python lacks hatchling") from None

SOURCES = {
  "src/op.cc": library.OP,
  "src/more.cpp": "",
  "src/gpu.cu": "",
  "inc/a.h": "",
}
WHOLE = {
  "srcs": ["src/more.cpp", "src/op.cc"],
  "gpu_srcs": ["src/gpu.cu"],
  "include_dirs": ["inc"],
  "defines": ["SIZE=4"],
}
WRAPPER = """\
import os
import tensorflow as tf
import helper
ops = tf.load_op_library(os.path.join(os.path.dirname(__file__), "op.so"))
"""


class ScriptsTest(library.PortTest):
  def libraries(self):
    project = tomlkit.parse(self.read("pyproject.toml")).unwrap()
    table = project["tool"]["hatch"]["build"]["hooks"]["opkit"]
    settings.libraries(table, self.root)  # The hook must take it.
    return table["libraries"]

  @parameterized.named_parameters(
    ("commands", {"make.sh": """\
      TF=$(python -c 'import tensorflow as tf; print(tf.sysconfig.get_include())')
      FLAGS="-I $TF -I../inc -D SIZE=4 -D_GLIBCXX_USE_CXX11_ABI=0"
      cd src
      # g++ -shared wrong.cc -o op.so
      if [ -d /usr/local/cuda ]; then
        nvcc -c gpu.cu -o gpu.o -DGOOGLE_CUDA=1 && g++ -shared *.cpp op.cc \\
          gpu.o -o op.so ${FLAGS} -lcudart
      else
        g++ -shared op.cc -o op.so $FLAGS
      fi
      """}),
    ("two_scripts", {
      "src/link.sh": "OBJECTS=(more.o op.cc)\r\ng++ -shared -o op.so ${OBJECTS[@]} libgpu.a\r\n",
      "src/objects.sh": "g++ -c more.cpp -I../inc -DSIZE=4; nvcc -c gpu.cu\nar rcs libgpu.a gpu.o",
    }),
    ("from_the_top", {"tools/make.sh": "nvcc --shared src/more.cpp src/op.cc src/gpu.cu -Iinc -DSIZE=4 -o op.so"}),
    ("patterns", {"Makefile": """\
      NAME ?= op
      SOURCES := $(wildcard src/*.cpp) src/op.cc
      OBJECTS = $(addsuffix .o,$(basename $(SOURCES))) $(patsubst %.cu,%.cu.o,src/gpu.cu)
      ifeq ($(shell uname -s),Darwin)
      \tCXXFLAGS = -DSIZE=8
      else
      \tCXXFLAGS = -DSIZE=4
      endif
      ifdef DEBUG
      CXXFLAGS += -DDEBUG
      endif
      CXXFLAGS += -Iinc $(shell python -c 'import tensorflow as tf; print(tf.f(), 1)')
      $(NAME).so: $(OBJECTS)
      \t@$(CXX) -shared $^ -o $@
      %.cu.o: %.cu
      \tnvcc -c $< -o $@
      """}),
  )  # fmt: skip
  def test_the_sources_are_told(self, scripts):
    self.assertEmpty(self.port(SOURCES | scripts))
    found = self.libraries()["op"]
    self.assertEqual({key: sorted(x) for key, x in found.items()}, WHOLE)

  @parameterized.parameters(
    ("make.sh", "g++ -shared src/op.cc $(find . -name '*.cpp') -o op.so"),
    ("make.sh", "g++ -shared src/op.cc unknown.o -o op.so"),
    ("make.sh", "for x in a b; do g++ -shared src/op.cc -o $x.so; done"),
    ("make.sh", "g++ -shared src/op.cc ../outside.cc -o op.so"),
    ("Makefile", "op.so: ; g++ -shared src/op.cc $(foreach x,a b,$x.cc) -o $@"),
  )
  def test_sources_that_cannot_be_told_are_listed(self, name, script):
    (left,) = self.port(SOURCES | {name: script, "../outside.cc": ""})
    self.assertStartsWith(left, f"{name}:1: Cannot tell the sources")
    self.assertNotIn("pyproject.toml", self.contents())

  def test_flags_that_change_results_are_kept(self):
    flags = (
      "-D_USE_DOUBLE -D_FORCE_INLINES -UNDEBUG -fPIC -fwrapv -prec-div=false"
    )
    script = f"nvcc src/op.cc {flags} -D_GLIBCXX_USE_CXX11_ABI=$ABI -o op.so"
    self.assertEmpty(self.port(SOURCES | {"make.sh": script}))
    self.assertEqual(
      self.libraries()["op"],
      {
        "srcs": ["src/op.cc"],
        "defines": ["_USE_DOUBLE"],
        "copts": ["-fwrapv"],
        "nvcc_opts": ["-prec-div=false"],
      },
    )

  @parameterized.parameters(
    ("-DSIZE=$(cat size)", "", "lacks this library's `-D SIZE=...`"),
    ("-include inc/a.h", "", "lacks this library's `-include inc/a.h`"),
    ("-DSIZE=4", "int x = SIZE;", "-DSIZE=4 .* compiles more.cpp without it"),
  )
  def test_macros_that_would_differ_are_listed(self, flag, text, advice):
    script = f"g++ -c src/op.cc {flag}\ng++ op.o src/more.cpp -o op.so"
    (left,) = self.port(SOURCES | {"make.sh": script, "src/more.cpp": text})
    self.assertRegex(left, f"^make.sh:2: .*{advice}")

  def test_no_script_runs_and_its_text_stays_text(self):
    mark = self.home / "ran"
    define = 'TEXT="a"]\\ b'
    self.port(
      SOURCES
      | {
        "Makefile": f"A := $(shell touch {mark})\nB = $(B) $(B)\nall: ; $(B)",
        "make.sh": f"touch {mark} `touch {mark}`\ng++ src/op.cc '-D{define}' -o op.so",
      }
    )
    self.assertFalse(mark.exists())
    self.assertEqual(self.libraries()["op"]["defines"], [define])

  @parameterized.parameters("pyproject.toml", "setup.py", "BUILD")
  def test_another_build_is_not_replaced(self, name):
    self.port({name: "", "op.cc": library.OP, "make.sh": "g++ op.cc -o op.so"})
    self.assertFalse(self.contents().get("pyproject.toml"))

  def test_a_library_without_tensorflow_is_left_out(self):
    self.assertEmpty(
      self.port({"draw.cc": "", "make.sh": "g++ draw.cc -o draw.so"})
    )
    self.assertNotIn("pyproject.toml", self.contents())

  @parameterized.parameters(
    ({}, ["helper.py", "wrapper.py"]),
    (
      {"3d/user.py": "from ops import wrapper"},
      ["ops/helper.py", "ops/wrapper.py"],
    ),
    (
      {"3d/ops/__init__.py": ""},
      ["ops/__init__.py", "ops/helper.py", "ops/wrapper.py"],
    ),
  )
  def test_the_wheel_has_the_wrapper_under_its_old_name(self, more, names):
    files = {
      "3d/ops/wrapper.py": WRAPPER,
      "3d/ops/helper.py": "",
      "train.py": "",
    }
    self.port(
      SOURCES | files | more | {"make.sh": "g++ src/op.cc -o 3d/ops/op.so"}
    )
    packed = wheel.WheelBuilder(str(self.root)).recurse_included_files()
    self.assertCountEqual([x.distribution_path for x in packed], names)

  def test_a_folder_that_is_a_package_stays_one(self):
    files = {"__init__.py": "", "wrapper.py": WRAPPER}
    self.port(SOURCES | files | {"make.sh": "g++ src/op.cc -o op.so"})
    packed = wheel.WheelBuilder(str(self.root)).recurse_included_files()
    self.assertCountEqual(
      [x.distribution_path for x in packed], [f"old_ops/{x}" for x in files]
    )

  def test_a_wrapper_takes_the_wheels_module_or_else_the_file(self):
    files = {
      "wrapper.py": WRAPPER,
      "helper.py": "",
      "make.sh": "g++ src/op.cc -o op.so",
    }
    self.port(SOURCES | files)
    code = "import sys; sys.path[:0] = paths; tf.load_op_library = str; import wrapper; print(wrapper.ops)"
    paths = [self.root, self.home]
    self.assertEqual(
      support.in_new_process(code, paths=paths), f"{self.root}/op.so\n"
    )
    (module,) = self.libraries()
    self.write({f"../{module}.py": ""})
    self.assertIn(
      f"<module '{module}'", support.in_new_process(code, paths=paths)
    )


if __name__ == "__main__":
  absltest.main()
