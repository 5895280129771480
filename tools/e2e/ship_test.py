"""Builds wheels as authors do, and runs them as their users do. It needs pip's index.

Usage: PYTHONPATH=python PYTHON -m tools.e2e.ship_test SECOND THIRD [ARGUMENT...]

The three are Pythons with different minor versions of TensorFlow. Wheels are built
for the first two. The third also has .ci/optional.txt.
"""

import json
import os
import pathlib
import re
import shutil
import sys
import tempfile
import zipfile

from absl.testing import absltest
from tools.e2e import nested

from tests import pages

PYTHONS = [sys.executable, *sys.argv[1:3]]
CLIP = "import my_ops; print(my_ops.soft_clip([-9.0, 1.0]))"
CLIPPED = "[-0.9  0.5]"
# With no compiler. The op is registered, though TensorFlow comes second.
UNDER_XLA = """import os; os.environ["CXX"] = "absent"
import my_ops, tensorflow as tf
from tensorflow.python.framework import op_def_registry
assert op_def_registry.get("SoftClip")
with tf.GradientTape() as tape:
  y = tf.function(my_ops.soft_clip, jit_compile=True)(x := tf.Variable([-9.0, 1.0]))
print(tape.gradient(y, x).numpy())
"""
# With one framework, through Keras.
ALONE = """import os, sys; os.environ.update(CXX="absent", KERAS_BACKEND="HOST")
from importlib.machinery import PathFinder
find, hidden = PathFinder.find_spec, {"jax", "tensorflow", "torch"} - {"HOST"}
PathFinder.find_spec = lambda x, *args: None if x in hidden else find(x, *args)
import HOST, my_ops._soft_clip_ops.HOST, my_ops
grad = getattr(HOST, "func", HOST).grad(my_ops.keras.soft_clip)
print([round(float(grad(my_ops.HOST.soft_clip(x, 1e30))), 4) for x in (-9.0, 1.0)])
"""
# The installed tf-opkit did the work, with no code of the wheel's and none for reloads.
SERVED = """
import sys
assert not [x for x in sys.modules if "._opkit" in x or "tf_opkit._reload" in x]
"""


class ShipTest(absltest.TestCase):
  @classmethod
  def setUpClass(cls):
    super().setUpClass()
    cls.home = pathlib.Path(tempfile.mkdtemp())
    cls.addClassCleanup(shutil.rmtree, cls.home, ignore_errors=True)
    cls.env = dict(os.environ, OPKIT_TENSORFLOW="", PYTHONPATH="")
    links = cls.home / "links"
    pip = [sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", links]
    cls.call([*pip, nested.ROOT])
    (cls.opkit_wheel,) = links.iterdir()
    cls.python = nested.environment(cls.home / "venv", cls.opkit_wheel)
    cls.env["PATH"] = f"{cls.python.parent}:{os.environ['PATH']}"
    cls.env["PIP_FIND_LINKS"] = (
      f"{links} {os.environ.get('PIP_FIND_LINKS', '')}"
    )
    tools = [
      "-r",
      nested.ROOT / ".ci/packaging.txt",
      "patchelf",
      "cmake",
      "ninja",
    ]
    cls.call(["pip", "install", *tools])
    program = "import tensorflow as tf; print('is', tf.__version__)"
    said = [cls.call([python, "-c", program]) for python in PYTHONS]
    cls.versions = [re.search(r"is (2\.\d+)", text)[1] for text in said]
    cls.both = {"OPKIT_TENSORFLOW": ",".join(cls.versions[:2])}

  @classmethod
  def call(cls, command, cwd=None, fails=False, **env):
    return nested.run(command, cwd or cls.home, fails, **cls.env | env)

  def setUp(self):
    super().setUp()
    self.project = self.home / self._testMethodName / "my café" / "my_ops"
    self.project.mkdir(parents=True)

  def here(self, line, **options):
    return self.call(["sh", "-c", line], self.project, **options)

  def edit(self, name, old, new):
    path = self.project / name
    self.assertIn(old, path.read_text())
    path.write_text(path.read_text().replace(old, new))

  def use(self, python, wheels, program=CLIP, fails=False):
    """Runs a program where, of our packages, only `wheels` are installed."""
    folder = tempfile.mkdtemp(dir=self.home)
    self.call(["pip", "install", "--no-deps", "--target", folder, *wheels])
    if self.opkit_wheel not in wheels:
      program = f"import sys; sys.modules['tf_opkit'] = None; {program}"
    return self.call([python, "-c", program], fails=fails, PYTHONPATH=folder)

  def check_wheel(self, folder="dist", program=CLIP, expected=CLIPPED):
    (wheel,) = self.project.glob(f"{folder}/*.whl")
    for python in PYTHONS[:2]:
      self.assertIn(expected, self.use(python, [wheel], program))
    archive = zipfile.ZipFile(wheel)
    self.assertNotRegex(str(archive.namelist()), "libtensorflow")
    loader = [x for x in archive.namelist() if re.search(r"_ops/.+/.*\.py$", x)]
    lines = sum(archive.read(x).count(b"\n") for x in loader)
    self.assertBetween(lines, 100, 1200)
    self.call(["twine", "check", "--strict", wheel])
    out = self.project / "repaired"
    self.call(
      ["auditwheel", "repair", "--exclude=libtensorflow_*", "-w", out, wheel]
    )
    tag = re.search(r"-py3-none-(manylinux_2_\d+)_", wheel.name)[1]
    self.assertIn(tag, next(out.iterdir()).name)
    return wheel

  def test_pip_isolated_and_from_an_sdist(self):
    self.here("opkit new . --build pip")
    self.edit(
      "pyproject.toml", "tensorflow = [", "sources = true\ntensorflow = ["
    )
    self.here("python -m build", **self.both)
    wheel = self.check_wheel()
    self.assertRegex(
      self.use(PYTHONS[2], [wheel], fails=True),
      f"(?s)no binary for TensorFlow {self.versions[2]}.*"
      f"{'.*'.join(sorted(self.versions[:2]))}.* -m pip install 'tensorflow",
    )
    said = self.use(PYTHONS[2], [wheel, self.opkit_wheel], CLIP + SERVED)
    self.assertIn(CLIPPED, said)
    self.assertIn("NEW runs", self.here("opkit diff dist/*.whl repaired/*.whl"))

  def test_pip_editable(self):
    self.addCleanup(self.here, "pip uninstall -y my_ops")
    self.here("opkit new . --build pip && pip install -e .")
    self.assertIn("2 passed", self.here("python -m pytest"))
    self.edit("my_ops/soft_clip.h", "return x /", "return 10 * x /")
    self.assertIn("[-9.  5.]", self.call(["python", "-c", CLIP]))

  @nested.only_before_a_release
  def test_a_failure_names_its_cause_and_leaves_no_wheel(self):
    self.here("opkit new . --build pip")
    minor = self.versions[1].partition(".")[2]
    for name in ["op", "kernel"]:
      text = f"#if TF_MINOR_VERSION == {minor}\n#error Not this one\n#endif\n"
      (self.project / f"my_ops/soft_clip_{name}.cc").write_text(text)
    offline = {"OPKIT_CACHE": self.home / "cold", "PIP_NO_INDEX": 1}
    for pattern, env in {
      f"(?s)for TensorFlow {self.versions[1]}.*Not this one": self.both,
      f"Cannot download tensorflow.*{self.versions[1]}": self.both | offline,
      "asks for TensorFlow '3.0'": {"OPKIT_TENSORFLOW": "3.0"},
    }.items():
      said = self.here("python -m build -w --no-isolation", fails=True, **env)
      self.assertRegex(said, pattern)
      self.assertNotIn("Traceback", said)
      self.assertEmpty(list(self.project.glob("dist/*")))

  @nested.only_before_a_release
  def test_the_docs_project_with_a_linked_library(self):
    pages.write_files(self.project, "ship.md")
    (self.project / "README.md").write_text("An op.")
    (self.project / "vendor").mkdir()
    (self.project / "vendor/answer.c").write_text("int answer() { return 42; }")
    self.here("gcc -shared -fPIC vendor/answer.c -o vendor/libanswer.so")
    self.edit(
      "pyproject.toml", "srcs =", 'linkopts = ["-Lvendor", "-lanswer"]\nsrcs ='
    )
    self.edit("my_ops/answer.cc", "{42}", "{answer()}")
    self.edit("my_ops/answer.cc", "struct", 'extern "C" int answer();\nstruct')
    self.here("python -m build --wheel && rm -r vendor", **self.both)
    program = "import my_ops; print('is', my_ops.answer().numpy())"
    self.check_wheel(program=program, expected="is 42")

  def test_cmake_under_scikit_build_core(self):
    self.here("opkit new . --build cmake")
    # Each version's target must get what the project adds to the one it names.
    self.edit("my_ops/soft_clip.h", "(1 +", "(MY_ONE +")
    with open(self.project / "CMakeLists.txt", "a") as file:
      file.write(
        "add_library(one INTERFACE)\ntarget_compile_definitions(one INTERFACE MY_ONE=1)\n"
        "target_link_libraries(soft_clip_ops PRIVATE one)\n"
      )
    said = self.here(
      "python -m build -wn", fails=True, OPKIT_PLATFORM="macos-arm64"
    )
    self.assertRegex(said, r"cannot be built for\s+macos-arm64")
    self.here("python -m build", **self.both)
    self.here("auditwheel repair --exclude 'libtensorflow_*' dist/*.whl")
    self.check_wheel("wheelhouse")

  @nested.only_before_a_release
  def test_plain_cmake_with_cuda_and_the_load_check(self):
    self.here("opkit new . --build cmake --cuda")
    build = 'cmake -B build -Dtf_opkit_DIR="$(opkit config --cmake-dir)" && cmake --build build -j2'
    self.here(build)
    (library,) = self.project.glob("build/my_ops/*/tensorflow-*.so")
    facts = json.loads(self.call(["opkit", "inspect", "--json", library]))
    self.assertStartsWith(facts["tensorflow"], self.versions[0])
    if shutil.which("nvcc"):
      self.assertIn("GPU", [kernel["device"] for kernel in facts["kernels"]])
    else:
      print("SKIPPED the CUDA build, as there is no nvcc.")
    self.assertNotIn("Building", self.here(build))
    (self.project / "my_ops/soft_clip_op.cc").write_text(
      "int f(); int x = f();"
    )
    self.assertIn("symbols that nothing defines", self.here(build, fails=True))
    self.assertFalse(library.exists())

  @nested.only_before_a_release
  def test_bazel_reaches_the_same_wheel(self):
    self.project = self.home / "my_ops"  # Bazel 7 takes only ASCII.
    self.call(["opkit", "new", self.project])
    (self.project / "user.bazelrc").write_text(
      f"startup --output_user_root={self.home / 'out'}"
    )
    self.addCleanup(self.here, "tools/bazel clean --expunge")
    self.here("python -m build --wheel --no-isolation", **self.both)
    self.check_wheel()

  def test_a_portable_wheel_from_each_build_system(self):
    for build in ["pip", "cmake", "bazel"]:
      self.project = self.home / build / "my_ops"
      self.call(["opkit", "new", self.project, "--portable", "--build", build])
      if build == "bazel":
        (self.project / "user.bazelrc").write_text(
          f"startup --output_user_root={self.home / 'out'}"
        )
        self.addCleanup(
          self.call, ["tools/bazel", "clean", "--expunge"], self.project
        )
        self.assertIn("2 tests pass", self.here("tools/bazel test //..."))
      isolation = "--no-isolation" if build == "bazel" else ""
      self.here(f"python -m build --wheel {isolation}")
      (wheel,) = self.project.glob("dist/*.whl")
      names = zipfile.ZipFile(wheel).namelist()
      self.assertCountEqual(
        [name.rpartition("/")[2] for name in names if name.endswith(".so")],
        [
          "portable.so",
          "onnxruntime-adapter.so",
          "torch-adapter.so",
          "xla-adapter.so",
        ],
      )
      for python in PYTHONS if build == "pip" else PYTHONS[1:2]:
        self.assertIn("[0.01 0.25]", self.use(python, [wheel], UNDER_XLA))
      if build == "pip":
        self.assertIn("manylinux_2_24", wheel.name)
        self.assertIn(
          "[0.01 0.25]",
          self.use(PYTHONS[0], [wheel, self.opkit_wheel], UNDER_XLA + SERVED),
        )
      for host in ["jax", "torch"] if build == "pip" else ["torch"]:
        said = self.use(PYTHONS[2], [wheel], ALONE.replace("HOST", host))
        self.assertIn("[0.01, 0.25]", said)

  @nested.only_before_a_release
  def test_a_portable_project_with_a_gpu_kernel(self):
    self.addCleanup(self.here, "pip uninstall -y my_ops")
    self.here("opkit new . --portable --cuda --build pip && pip install -e .")
    said = self.here("python -m pytest --opkit-simulate-gpu")
    self.assertIn("6 passed", said)

  def test_our_table_of_tags_is_auditwheels(self):
    (file,) = self.home.glob("venv/**/auditwheel/policy/manylinux-policy.json")
    first = {}
    for policy in json.loads(file.read_text()):
      for machine in ["x86_64", "aarch64"]:
        for family, names in policy["symbol_versions"].get(machine, {}).items():
          minor = max(17, int(policy["name"].rpartition("_")[2]))
          for name in names * (family in ("GLIBC", "GLIBCXX", "CXXABI", "GCC")):
            key = machine, f"{family}_{name}"
            first[key] = min(minor, first.get(key, minor))
    program = (
      "import json, sys; from tf_opkit._ship import manylinux\n"
      "print(json.dumps(list(map(manylinux.floor_of, sys.argv[1:]))))"
    )
    ours = json.loads(
      self.call(["python", "-c", program, *(x for _, x in first)])
    )
    self.assertGreater(len(ours), 150)
    for ((machine, name), theirs), minor in zip(
      first.items(), ours, strict=True
    ):
      # On AArch64, a tag may be later than it need be.
      self.assertBetween(
        minor, theirs, theirs + 7 * (machine == "aarch64"), name
      )


if __name__ == "__main__":
  absltest.main(argv=[sys.argv[0], *sys.argv[3:]])
