"""After any change, a cached build equals a build with an empty cache."""

import contextlib
import io
import os
import pathlib
import random
import shutil
import subprocess
import tempfile
import unittest.mock

import tensorflow as tf
from absl.testing import parameterized

from tests.build import project
from tf_opkit._build import build, builder
from tf_opkit._build.config import BuildConfig
from tf_opkit._toolchain.options import BuildOptions

SOURCE = """\
#include <stdint.h>
#include <sysexits.h>
#include <far.h>
#include "part/outer.h"
#if __has_include("maybe.h")
#include "maybe.h"
#else
#define MAYBE 0
#endif
int Helper(void);
__asm__(".section .rodata\\n.incbin \\"blob\\"\\n.text");
int values[] = {EX_USAGE, FAR, INNER, MAYBE, FLAG, %d};
int Call(void) { return Helper(); }
"""

# Each of these is looked for in several places, of which the last always has it.
HEADERS = {
  "EX_USAGE": ["a/sysexits.h", "b/sysexits.h", "one/sysexits.h"],
  "FAR": ["a/far.h", "b/far.h", "env/far.h", "one/far.h", "two/far.h"],
  "INNER": [
    "src/part/inner.h",
    "src/inner.h",
    "inner.h",
    "a/inner.h",
    "b/inner.h",
  ],
  "MAYBE": ["src/maybe.h", "b/maybe.h"],
}
KEPT = {"one/far.h", "two/far.h", "b/inner.h", "b/libhelper.a"}


class StaleTest(project.TestCase):
  has_own_cache = True

  def setUp(self):
    super().setUp()
    self.addCleanup(os.chdir, os.getcwd())
    os.chdir(self.folder)
    # The load check is most of the time, and no part of what is tested here.
    self.enter_context(unittest.mock.patch.object(build.probe, "Probe"))
    self.enter_context(
      unittest.mock.patch.object(
        build.finish, "library", lambda a, b, *_, **__: shutil.copy(a, b)
      )
    )
    self.number = 100
    self.options = {
      "copts": ["@flags", "-Ia", "-isystem", os.path.abspath("current"), "-Ib"],
      "include_dirs": [],
      "linkopts": ["-La", "-Lb", "-lhelper"],
    }
    self.write("src/part/outer.h", '#include "inner.h"\n')
    os.mkdir("a")
    os.symlink("one", "current")
    for name in [*KEPT, "src/a.c", "flags", "blob"]:
      self.change(name)

  def change(self, name):
    """Gives a file a new text of the same size, and keeps its time."""
    self.number += 1
    macro = next((m for m, names in HEADERS.items() if name in names), None)
    times = os.stat(name) if os.path.exists(name) else None
    if name.endswith(".a"):
      self.write("helper.c", f"int Helper(void) {{ return {self.number}; }}")
      subprocess.run(["gcc", "-fPIC", "-c", "helper.c"], check=True)
      pathlib.Path(name).parent.mkdir(exist_ok=True)
      subprocess.run(["ar", "rc", name, "helper.o"], check=True)
    else:
      texts = {"src/a.c": SOURCE, "flags": "-DFLAG=%d", "blob": "%d"}
      self.write(name, texts.get(name, f"#define {macro} %d\n") % self.number)
    if times:
      os.utime(name, ns=(times.st_atime_ns, times.st_mtime_ns))

  def build(self):
    """Returns the library's bytes, and whether it compiled anything."""
    what = BuildOptions.parse(
      self.folder / "src/a.c",
      **self.options,
    )
    with (
      contextlib.redirect_stderr(io.StringIO()) as said,
      builder.built(what, BuildConfig.for_this_process("")) as (library, _),
    ):
      return library.read_bytes(), bool(said.getvalue())

  def from_an_empty_cache(self):
    with (
      tempfile.TemporaryDirectory() as empty,
      unittest.mock.patch.dict(os.environ, OPKIT_CACHE=empty),
    ):
      return self.build()[0]

  def change_something(self, choose):
    files = [name for names in HEADERS.values() for name in names]
    files += ["a/libhelper.a", "b/libhelper.a", "src/a.c", "flags", "blob"]
    spare = [x for x in files[:-3] if x not in KEPT and os.path.exists(x)]
    kind = choose.choice(
      ["write"] * 5 + ["delete"] * 3 + ["link", "flags", "variable"]
    )
    if kind == "delete" and spare:
      os.remove(what := choose.choice(spare))
    elif kind == "link":
      what = {"one": "two", "two": "one"}[os.readlink("current")]
      os.remove("current")
      os.symlink(what, "current")
    elif kind == "flags":
      flags = self.options[what := choose.choice(["copts", "linkopts"])]
      a, b = [i for i, flag in enumerate(flags) if flag[2:] in ("a", "b")]
      flags[a], flags[b] = flags[b], flags[a]
    elif kind == "variable":
      os.environ["CPATH"] = what = choose.choice(["env", "two", ""])
    else:
      self.change(what := choose.choice(files))
    return kind, what

  @parameterized.parameters(range(3))
  def test_random_changes(self, seed):
    choose, history, results = random.Random(seed), [], set()
    self.build()
    for _ in range(20):
      history.append(self.change_something(choose))
      found = self.build()[0]
      self.assertTrue(found == self.from_an_empty_cache(), history)
      self.assertEqual(self.build(), (found, False), history)
      results.add(found)
    self.assertGreater(len(results), 5)

  @parameterized.parameters(
    "ln -sfn two current",
    "echo '#define INNER 7' >src/part/inner.h",
    "echo '#define INNER 777' >b/inner.h",
    "mv one/far.h old.h; cp -p two/far.h one/far.h",
    "echo -DFLAG=7 >flags",
  )
  def test_a_change_while_the_compiler_runs(self, action):
    done = self.folder.parent / "done"
    # If the shell itself opened a file, the tracer would record that dependency.
    os.environ["CXX"] = self.script(
      "c++",
      f'g++ "$@" || exit\ncase "$*" in *" -c "*) LD_PRELOAD= sh -c "mkdir {done} 2>&- && {{ {action}; }}" || :;; esac',
    )
    before, after = self.build()[0], self.build()[0]
    self.assertTrue(before != after == self.from_an_empty_cache())

  def test_a_variable_that_a_wrapper_script_reads(self):
    os.environ["CXX"] = self.script("c++", 'exec g++ "$@" $MY_FLAGS')
    before = self.build()[0]
    os.environ["MY_FLAGS"] = "-UFLAG -DFLAG=1"
    self.assertTrue(before != self.build()[0] == self.from_an_empty_cache())

  def test_a_compiler_that_cannot_be_traced_is_never_cached(self):
    os.environ["CXX"] = self.script("c++", 'LD_PRELOAD= exec g++ "$@"')
    self.build()
    self.assertTrue(self.build()[1])

  def test_relative_paths_start_at_the_current_folder(self):
    self.options["linkopts"] = [os.path.abspath("b/libhelper.a")]
    shutil.copytree(
      self.folder, other := self.folder.parent / "other", symlinks=True
    )
    (other / "flags").write_text("-DFLAG=1")
    before = self.build()[0]
    os.chdir(other)
    self.assertTrue(before != self.build()[0] == self.from_an_empty_cache())


if __name__ == "__main__":
  tf.test.main()
