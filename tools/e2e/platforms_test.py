"""Cross-compiles wheels, and runs them under Wine and QEMU. It needs pip's index.

Usage: PYTHONPATH=python PYTHON -m tools.e2e.platforms_test [ARGUMENT...]

That Python has TensorFlow and pip.
"""

import functools
import os
import pathlib
import re
import shutil
import sys
import tempfile
import zipfile

from absl.testing import absltest, parameterized
from tools.e2e import emulators, nested

from tests.portable import vectorizing_test
from tf_opkit._binary import exports
from tf_opkit._build.cross import zig
from tf_opkit._toolchain import platforms, target
from tf_opkit._toolchain.cross.plan import CrossPlan
from tf_opkit._toolchain.options import BuildOptions

HOME = pathlib.Path(
  os.environ.get("OPKIT_TEST_PLATFORMS") or tempfile.mkdtemp()
)
WINDOWS, ARM, MACOS = "windows-x86_64", "linux-aarch64", "macos-arm64"
TAGS = {
  WINDOWS: "win_amd64",
  ARM: "manylinux_2_17_aarch64",
  MACOS: "macosx_12_0_arm64",
}
SUFFIXES = {WINDOWS: ".dll", ARM: ".so", MACOS: ".dylib"}
# Each platform costs a build of zig's runtime.
PLATFORMS = list(TAGS) if os.environ.get("OPKIT_TEST_ALL") else [WINDOWS]
# Of TensorFlow, those that `--all` runs besides the newest.
RELEASES = (os.environ.get("OPKIT_TEST_TENSORFLOW") or "2.16").split()
EMULATED = nested.ROOT / "tools/e2e/emulated_test.py"

OP = """#include "opkit/op.h"
%s
void Sly(opkit::Input<Number> x, opkit::Output<Number> y) { y[0] = x[0]; }
OPKIT_OP("Sly").Input("x: T").Output("y: T").Attr("T: type")
    .Shape(opkit::Elementwise).Kernels(Sly)
%s;
"""
# Only the finished table shows that it is stateful on one platform.
SLY = """#include "opkit/op.h"
#if defined(_WIN32) || defined(__aarch64__)
#define MAYBE(declaration) declaration.Stateful()
#else
#define MAYBE(declaration) declaration
#endif
void Sly(opkit::Input<float> x, opkit::Output<float> y) { y[0] = x[0]; }
opkit::Declaration Adjusted(opkit::Declaration declaration) { return MAYBE(declaration); }
struct Tag;
const opkit::internal::Declared declared = Adjusted(
    opkit::internal::Site<Tag>::Start("Sly", "", 0)
        .Input("x: float").Output("y: float").Shape(opkit::Elementwise).Kernels(Sly));
"""
PROJECT = """
[build-system]
requires = ["hatchling", "tf-opkit"]
build-backend = "hatchling.build"
[project]
name = "all_ops"
version = "1"
[tool.hatch.build.hooks.opkit.libraries]
"all_ops._portable".srcs = ["portable.cc"]
"all_ops._everywhere".srcs = ["everywhere.cc"]
"all_ops._examples".srcs = ["rms_norm.cc", "swiglu.cc"]
"all_ops._sly".srcs = ["sly.cc"]
"""
SAVE = """import sys, tensorflow as tf, tf_opkit
tf_opkit.build_library("everywhere.cc", "native.so", cuda=False, copts=["-O0"])
ops, model = tf_opkit.load_library("native.so"), tf.Module()
model.call = tf.function(lambda x: ops.cube(x, k=2.0), input_signature=[tf.TensorSpec([3])])
tf.saved_model.save(model, sys.argv[1])
"""


def call(command, cwd=HOME, fails=False, **env):
  return nested.run(
    command, cwd, fails, **dict(os.environ, PYTHONPATH="") | env
  )


@functools.cache
def opkit_wheel():
  shutil.rmtree(links := HOME / "links", ignore_errors=True)
  call(
    [
      sys.executable,
      "-m",
      "pip",
      "wheel",
      "--no-deps",
      "-w",
      links,
      nested.ROOT,
    ]
  )
  return next(links.iterdir())


@functools.cache
def python():
  shutil.rmtree(HOME / "venv", ignore_errors=True)
  made = nested.environment(HOME / "venv", opkit_wheel())
  call([made, "-m", "pip", "install", "-r", nested.ROOT / ".ci/packaging.txt"])
  return made


def opkit(*arguments, **options):
  return call([python(), "-m", "tf_opkit", *arguments], **options)


def folder():
  return pathlib.Path(tempfile.mkdtemp(" café", dir=HOME))


def build(project, platform, *flags, **env):
  """Returns the wheel, and what its build printed."""
  command = [python(), "-m", "build", "-o", (out := folder()), *flags]
  said = call(command, project, OPKIT_PLATFORM=platform, **env)
  return next(out.glob("*.whl"), None), said


@functools.cache
def all_ops():
  (project := folder()).joinpath("all_ops").mkdir()
  files = {"all_ops/__init__.py": "", "pyproject.toml": PROJECT, "sly.cc": SLY}
  for name, text in files.items():
    (project / name).write_text(text)
  for name in "portable", "everywhere":
    shutil.copy(nested.ROOT / f"python/tests/testdata/{name}.cc", project)
  for name in "rms_norm", "swiglu":
    shutil.copy(nested.ROOT / f"tf_ops/examples/{name}/{name}.cc", project)
  call([python(), "-c", SAVE, "model"], project)
  return project


@functools.cache
def wheel_of_all_ops(platform):
  return build(all_ops(), platform, "-wn", OPKIT_CUDA=0)[0]


@functools.cache
def scaffold():
  opkit("new", project := folder() / "my_ops", "--portable", "--build", "pip")
  return project


@functools.cache
def wheel_of_scaffold(platform):
  return build(scaffold(), platform, "-wn")[0]


def binaries(wheel, platform):
  with zipfile.ZipFile(wheel) as archive:
    archive.extractall(unpacked := folder())
  return {x.stem: x for x in unpacked.rglob(f"*{SUFFIXES[platform]}")}


def tearDownModule():
  if "OPKIT_TEST_PLATFORMS" not in os.environ:
    shutil.rmtree(HOME, ignore_errors=True)


class BuildTest(parameterized.TestCase):
  @parameterized.parameters(PLATFORMS)
  def test_a_wheel_has_its_tag_and_exports_only_its_entry_points(
    self, platform
  ):
    wheel = wheel_of_scaffold(platform)
    self.assertEndsWith(wheel.name, f"-py3-none-{TAGS[platform]}.whl")
    call([python(), "-m", "twine", "check", "--strict", wheel])
    found = binaries(wheel, platform)
    self.assertLess(found["portable"].stat().st_size, 500_000)
    self.assertIn("opkit_table", exports.read(found["portable"]))
    # zig's linker for macOS defines the last two in every library.
    own = r"opkit_\w+|RegisterCustomOps|__dso_handle|_mh_dylib_header"
    for file in found.values():
      self.assertEmpty(
        [x for x in exports.read(file) if not re.fullmatch(own, x)]
      )
      for path in HOME, nested.ROOT, "ziglang":
        self.assertNotIn(os.fsencode(path), file.read_bytes())
    self.assertIn("SoftClipGrad", opkit("inspect", found["portable"]))
    self.assertRegex(
      opkit("diff", wheel, wheel), "another platform.*\nNEW runs"
    )

  @parameterized.parameters(PLATFORMS)
  def test_a_build_from_the_sdist_gives_the_same_bytes(self, platform):
    first = wheel_of_scaffold(platform)
    links = {"PIP_FIND_LINKS": opkit_wheel().parent}
    flags = [] if os.environ.get("OPKIT_TEST_ALL") else ["--no-isolation"]
    second, said = build(scaffold(), platform, *flags, **links)
    self.assertIn(f"compiling soft_clip.cc for {platform}", said)
    self.assertEqual(first.read_bytes(), second.read_bytes())

  def compile(self, text, *flags, fails=False, **env):
    self.here = getattr(self, "here", None) or folder()
    (self.here / "op.cc").write_text(text)
    command = ["build", "op.cc", f"--platform={WINDOWS}", *flags]
    said = opkit(*command, cwd=self.here, fails=fails, **env)
    self.assertNotIn("Traceback", said)
    self.assertEqual((self.here / "op.dll").exists(), not fails)
    return said

  def test_the_cache_sees_a_header_that_only_that_platform_reads(self):
    top = '#ifdef _WIN32\n#include "only.h"\n#endif\nusing Number = float;'
    self.here = folder()
    for name in "first", "second":
      (self.here / name).mkdir()
    (self.here / "second/only.h").write_text(
      'const char* volatile mark = "2nd";'
    )
    arguments = OP % (top, ""), "-Ifirst", "-Isecond"
    self.assertIn("compiling", self.compile(*arguments))
    self.assertNotIn("compiling", self.compile(*arguments))
    (self.here / "first/only.h").write_text("#error it hides the other")
    (self.here / "op.dll").unlink()
    self.assertRegex(
      self.compile(*arguments, fails=True), "(?s)For windows.*it hides"
    )

  @parameterized.named_parameters(
    ("long", "using Number = long;", "", r"op.cc:2: `long` has 64 bits here"),
    (
      "a_type_of_the_system",
      "using Number = int_fast32_t;",
      "",
      r"\(Input<int64>, Output<int64>\) only here, and \(Input<int32>, .* only there",
    ),
    (
      "a_call",
      "using Number = float;",
      "#ifdef _WIN32\n.Stateful()\n#endif\n",
      r"op.cc:4: .Sly. has no such call here, but .Stateful\(\) there",
    ),
    (
      "a_text",
      "using Number = float;\n"
      'constexpr auto kName = sizeof(wchar_t) == 2 ? "First" : "Other";\n'
      "OPKIT_OP(kName).Kernels([] {});",
      "",
      'has "Other" only here',
    ),
  )
  def test_a_table_that_would_differ_fails_the_build(self, top, end, message):
    self.assertRegex(self.compile(OP % (top, end), fails=True), message)

  def test_a_source_as_an_editor_on_windows_saves_it(self):
    text = OP % (
      "using Number = float; // café",
      '.Doc(R"(Copies.\n\nx: Any.)")',
    )
    self.compile(text)
    clean = (self.here / "op.dll").read_bytes()
    self.compile("\ufeff" + text.replace("\n", "\r\n"))
    self.assertEqual((self.here / "op.dll").read_bytes(), clean)

  def test_long_may_be_allowed_but_not_in_a_table(self):
    allow = "-DOPKIT_ALLOW_LONG"
    said = self.compile(OP % ("using Number = long;", ""), allow, fails=True)
    self.assertIn("Input<int32>", said)
    self.compile(OP % ("using Number = float; long unused;", ""), allow)

  def test_a_tensorflow_that_lacks_a_symbol_fails_the_build(self):
    library = binaries(wheel_of_scaffold(WINDOWS), WINDOWS)["portable"]
    name, version = "tensorflow", "2.22.99"
    wheel = (
      links := folder()
    ) / f"{name}-{version}-py3-none-{TAGS[WINDOWS]}.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
      archive.write(library, "tensorflow/python/_pywrap_tensorflow_common.dll")
      about = f"{name}-{version}.dist-info"
      fields = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
      archive.writestr(f"{about}/METADATA", fields)
      archive.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\n")
    said = self.compile(
      OP % ("using Number = float;", ""),
      fails=True,
      OPKIT_TENSORFLOW=version,
      PIP_FIND_LINKS=links.as_uri(),
    )
    self.assertRegex(
      said, r"2.22.99 for windows.* not export TF_Version.*eigen_device"
    )

  @nested.only_before_a_release
  @parameterized.parameters(*TAGS)
  def test_the_oldest_tensorflow_has_the_symbols(self, platform):
    wheel, _ = build(scaffold(), platform, "-wn", OPKIT_TENSORFLOW="2.16")
    self.assertEqual(
      wheel.read_bytes(), wheel_of_scaffold(platform).read_bytes()
    )

  def test_the_workflow_passes_actionlint(self):
    if not shutil.which("micromamba"):
      self.skipTest("there is no micromamba")
    create = ["micromamba", "create", "-qy", "-p", tools := folder() / "tools"]
    call([*create, "--override-channels", "-c", "conda-forge", "actionlint"])
    opkit(
      "new", gpu := folder() / "my_ops", "--portable", "--build=pip", "--cuda"
    )
    files = [x / ".github/workflows/wheels.yml" for x in (scaffold(), gpu)]
    call(
      [tools / "bin/actionlint", *files],
      PATH=f"{tools}/bin:{os.environ['PATH']}",
    )


class VectorizingTest(parameterized.TestCase):
  def plan(self, name):
    host = zig.for_platform(platform := platforms.ALL[name])
    options = BuildOptions(portable=True).with_our_headers()
    return CrossPlan(target.PORTABLE, host, options, platform=platform)

  @parameterized.parameters((ARM, "aarch64"), (WINDOWS, "x86_64"))
  def test_plain_loops(self, platform, machine):
    scalar = vectorizing_test.scalar_loops(
      self.plan(platform), machine, folder()
    )
    self.assertEmpty(scalar)

  @parameterized.parameters("swiglu", "rms_norm")
  def test_each_loop_of_an_example_multiplies_vectors_on_arm(self, name):
    if not shutil.which(objdump := "aarch64-linux-gnu-objdump"):
      self.skipTest(f"there is no {objdump}")
    source = nested.ROOT / f"tf_ops/examples/{name}/{name}.cc"
    command = self.plan(ARM).compile_for_platform(str(source))
    call([*command, "-o", file := folder() / "op.o"])
    listing = call([objdump, "--disassemble", "--demangle", file])
    loops = re.findall(
      r"(?s)\n\w+ <(void [\w:]*RangeOf[^\n]*)>:\n(.*?)\n(?=\n|$)", listing
    )
    kernels = {k: x for k, x in loops if re.search("SwiGlu|RmsNorm", k)}
    self.assertGreaterEqual(
      len(kernels), 6
    )  # Three types, and their gradients.
    self.assertEmpty(
      [k for k, x in kernels.items() if not re.search(r"fmul\s+v\d+\.4s", x)]
    )


class RunTest(parameterized.TestCase):
  def run_tests(self, emulator, platform, packages, *classes):
    ours = emulator.install(
      folder().name, "--no-deps", wheel_of_all_ops(platform)
    )
    said = emulator.run(
      [ours, *packages],
      EMULATED,
      *classes,
      OPKIT_CACHE=folder(),
      ORT_DISABLE_TELEMETRY=1,
      SAVED_MODEL=all_ops() / "model",
      SCRATCH=folder(),
    )
    self.assertRegex(said, r"Ran \d+ tests? in .*\s+OK\b")
    self.assertNotIn("opkit:", said)

  def tensorflow(self, emulator, release):
    is_intels = isinstance(emulator, emulators.Wine) and release <= "2.18"
    name = "tensorflow-intel" if is_intels else "tensorflow"
    return emulator.install(release, f"{name}=={release}.*")

  def tools(self, emulator):
    return emulator.install(folder().name, opkit_wheel())

  def test_windows(self):
    wine = emulators.Wine(HOME / WINDOWS)
    packages = [self.tensorflow(wine, "2.22"), self.tools(wine)]
    classes = "TensorFlowTest", "InstalledToolsTest", "JaxTest"
    self.run_tests(wine, WINDOWS, packages, *classes)

  @nested.only_before_a_release
  @parameterized.parameters(RELEASES)
  def test_windows_with_another_tensorflow_and_the_scaffold(self, release):
    wine = emulators.Wine(HOME / WINDOWS)
    tensorflow = self.tensorflow(wine, release)
    self.run_tests(wine, WINDOWS, [tensorflow], "TensorFlowTest")
    ours = wine.install(folder().name, wheel_of_scaffold(WINDOWS))
    wine.run([ours, tensorflow], scaffold() / "tests/wheel_test.py")

  @nested.only_before_a_release
  @parameterized.parameters(
    *((x, False) for x in (*RELEASES, "2.22")), ("2.22", True)
  )
  def test_arm(self, release, with_tools):
    qemu = emulators.Qemu(HOME / ARM)
    packages = [self.tensorflow(qemu, release)]
    packages += [self.tools(qemu)] if with_tools else []
    self.run_tests(qemu, ARM, packages, "TensorFlowTest")

  @nested.only_before_a_release
  @parameterized.parameters(
    # Later builds of PyTorch for ARM need CUDA's libraries.
    (emulators.Qemu, ARM, "torch==2.10.*", ["jax==0.10.2"]),
    (emulators.Wine, WINDOWS, "torch==2.13.*", []),
  )
  def test_other_hosts(self, kind, platform, torch, more):
    emulator = kind(HOME / platform)
    # pip would take this machine's system for that of PyTorch's requirements.
    needs = [
      "filelock",
      "fsspec",
      "jinja2",
      "networkx",
      "sympy",
      "typing-extensions",
    ]
    packages = [
      emulator.install("torch", "--no-deps", torch),
      emulator.install("hosts", "keras", "onnx", "onnxruntime", *needs, *more),
    ]
    self.run_tests(
      emulator, platform, packages, "TorchTest", "JaxTest", "OnnxRuntimeTest"
    )


if __name__ == "__main__":
  absltest.main()
