"""The cache of load_sources touches only its own files, and recovers from damage."""

import contextlib
import ctypes
import io
import os
import random
import subprocess
import textwrap

import tensorflow as tf

import tf_opkit
from tests import support
from tests.build import project


class CacheTest(project.TestCase):
  """Uses libraries without ops, which are quick to build."""

  has_own_cache = True

  def setUp(self):
    super().setUp()
    self.source = self.write(
      "src/a.c",
      '#include <stdlib.h>\n#include "value.h"\n'
      '__attribute__((constructor)) static void Say() { setenv("SAID", VALUE, 1); }\n',
    )
    self.header = self.write(
      "include/value.h", '#ifndef VALUE\n#define VALUE "one"\n#endif\n'
    )

  def load(self, **kwargs):
    """Returns whether it compiled, and what the last new library printed."""
    with contextlib.redirect_stderr(io.StringIO()) as progress:
      tf_opkit.load_sources(
        self.source, include_dirs=self.header.parent, **kwargs
      )
    getenv = ctypes.CDLL(None).getenv
    getenv.restype = ctypes.c_char_p
    return "compiling" in progress.getvalue(), getenv(b"SAID").decode()

  def entries(self):
    return [
      path.name for path in (self.cache / "builds").iterdir() if path.is_dir()
    ]

  def test_rebuilds_just_when_something_changed(self):
    self.assertEqual(self.load(), (True, "one"))
    self.source.touch()
    self.assertEqual(self.load(), (False, "one"))
    times = self.header.stat()
    self.header.write_text(self.header.read_text().replace("one", "two"))
    os.utime(self.header, ns=(times.st_atime_ns, times.st_mtime_ns))
    self.assertEqual(self.load(), (True, "two"))
    self.assertEqual(self.load(defines={"VALUE": '"a b"'}), (True, "a b"))
    self.write("src/value.h", '#define VALUE "nearer"')
    self.assertEqual(self.load(), (True, "nearer"))
    os.environ["CXX"] = str(self.write("c++", '#!/bin/sh\nexec g++ "$@"\n'))
    os.chmod(os.environ["CXX"], 0o755)
    self.assertTrue(self.load()[0])

  def test_relinks_when_a_library_changes(self):
    self.header.write_text("const char* Value(void);\n#define VALUE Value()\n")
    for word in ["first", "second"]:
      helper = self.write(
        "helper.c", f'const char* Value(void) {{ return "{word}"; }}'
      )
      subprocess.run(
        ["gcc", "-fPIC", "-c", helper], cwd=self.folder, check=True
      )
      subprocess.run(
        ["ar", "rc", "libhelper.a", "helper.o"], cwd=self.folder, check=True
      )
      self.assertEqual(
        self.load(linkopts=[f"-L{self.folder}", "-lhelper"]), (True, word)
      )

  def test_is_private(self):
    self.load()
    self.assertEqual((self.cache / "builds").stat().st_mode & 0o777, 0o700)
    (self.cache / "builds").chmod(0o777)
    self.refused("Other users can write", self.source)

  def test_stays_within_its_limit(self):
    os.environ["OPKIT_CACHE_MB"] = "0"
    self.load(defines=['VALUE="a"'])
    self.load(defines=['VALUE="b"'])
    self.assertLen(list(self.cache.rglob("object.o")), 1)
    self.assertFalse(self.load(defines=['VALUE="b"'])[0])

  def test_trimming_leaves_the_users_files(self):
    os.environ["OPKIT_CACHE_MB"] = "0"
    names = ["lock", "poetry.lock", "release-1.0/app", "partial-results/a"]
    mine = [self.write(self.cache / "builds" / name, "mine") for name in names]
    (self.cache / "builds").chmod(0o755)
    self.load()
    self.assertEqual([file.read_text() for file in mine], ["mine"] * 4)

  def test_heals_whatever_file_is_damaged(self):
    choose = random.Random(0)
    self.load()
    for name in ["manifest.json", "object.o", "a.so", "tracer.so", "lib*.so.2"]:
      # While the library is intact, a build looks at no other entry.
      for file in {*self.cache.rglob(name), *self.cache.rglob("a.so")}:
        data, times = bytearray(file.read_bytes()), file.stat()
        at = choose.randrange(len(data) // 2)
        data[at:] = choose.randbytes(len(data) - at)
        file.unlink()
        file.write_bytes(data)
        os.utime(file, ns=(times.st_atime_ns, times.st_mtime_ns))
      self.assertTrue(self.load()[0], name)
      self.assertFalse(self.load()[0], name)

  def test_a_warm_cache_needs_no_compiler(self):
    self.load()
    os.environ["PATH"] = str(self.folder)
    os.environ.pop("CXX", None)
    self.assertFalse(self.load()[0])
    self.header.unlink()
    self.refused(
      "No C.. compiler", self.source, include_dirs=self.header.parent
    )

  def test_a_warm_cache_may_be_read_only(self):
    self.load()
    subprocess.run(["chmod", "-R", "a-w", self.cache], check=True)
    self.addCleanup(subprocess.run, ["chmod", "-R", "u+w", self.cache])
    output = self.in_new_process("""
        import ctypes
        # Even root obeys permissions, once it has no capabilities.
        assert ctypes.CDLL(None).capset((ctypes.c_uint32 * 2)(0x20080522, 0), bytes(24)) == 0
        load()
        try:
          tf_opkit.load_sources(source)
        except tf_opkit.BuildError as error:
          print(error)
    """)
    self.assertRegex(output, "Permission denied.*set OPKIT_CACHE to another")
    self.assertNotIn("space", output)

  def test_a_tilde_means_home(self):
    os.environ.update(HOME=str(self.folder), OPKIT_CACHE="~/c")
    self.load()
    self.assertTrue((self.folder / "c/builds").is_dir())

  def test_an_interrupt_ends_the_compilers_and_starts_no_more(self):
    started = self.folder.parent / "started"
    slow = self.script(
      "c++",
      f'case "$*" in *object.o*) echo $$ >>{started}; exec sleep 900;; esac\nexec g++ "$@"',
    )
    self.in_new_process(
      """
        import signal, threading, time
        signal.signal(signal.SIGINT, signal.default_int_handler)
        os.sched_setaffinity(0, list(os.sched_getaffinity(0))[:1])
        def interrupt():
          while not os.path.exists(started) or not os.path.getsize(started):
            time.sleep(0.01)
          signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        threading.Thread(target=interrupt, daemon=True).start()
        try:
          tf_opkit.load_sources([source, other], include_dirs=include)
        except KeyboardInterrupt:
          sys.exit(130)
      """,
      env={"CXX": slow},
      status=130,
      started=started,
      other=self.write("b.c", ""),
    )
    (compiler,) = started.read_text().split()
    self.assertFalse(os.path.exists(f"/proc/{compiler}"))
    self.assertNotIn("partial", " ".join(self.entries()))

  def test_a_fork_keeps_no_lock(self):
    self.in_new_process(
      """
        import pathlib, signal, time
        from tf_opkit._build.cache import locks
        with locks.opened(pathlib.Path(file)) as lock:
          assert lock.take()
          ready, say = os.pipe()
          if not (child := os.fork()):
            os.write(say, b"!")
            time.sleep(900)
          os.read(ready, 1)
        with locks.opened(pathlib.Path(file)) as lock:
          taken = lock.take()
        os.kill(child, signal.SIGKILL)
        assert taken
      """,
      file=self.folder / "lock",
    )

  def in_new_process(self, code, **kwargs):
    return support.in_new_process(
      "import os, sys, tf_opkit\nload = lambda: tf_opkit.load_sources(source, include_dirs=include)\n"
      + textwrap.dedent(code),
      env={"OPKIT_CACHE": str(self.cache), **kwargs.pop("env", {})},
      source=self.source,
      include=self.header.parent,
      **kwargs,
    )

  def test_racing_processes_compile_once(self):
    self.in_new_process("""
        children = [os.fork() or (load(), os._exit(0)) for _ in range(3)]
        assert [os.waitpid(child, 0)[1] for child in children] == [0, 0, 0]
    """)
    self.assertLen(list(self.cache.rglob("object.o")), 1)
    self.assertLen(list(self.cache.rglob("a.so")), 1)

  def test_a_killed_build_leaves_no_entry(self):
    killer = self.write(
      "c++",
      '#!/bin/sh\ng++ "$@" || exit\ncase "$*" in *object.o*) kill -9 $PPID;; esac\n',
    )
    killer.chmod(0o755)
    self.in_new_process("load()", env={"CXX": str(killer)}, status=-9)
    self.assertEqual(
      [x.parent.name[:8] for x in self.cache.rglob("object.o")], ["partial-"]
    )
    self.assertTrue(self.load()[0])
    self.assertNotIn("partial", " ".join(self.entries()))

  def test_a_full_disk_leaves_no_entry(self):
    output = self.in_new_process(
      "sys.dont_write_bytecode = True  # Avoids a truncated .pyc.\n"
      "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))\n"
      "try: load()\nexcept tf_opkit.BuildError as error: print(error)"
    )
    self.assertRegex(output, "Free some")
    self.assertEmpty(self.entries())


if __name__ == "__main__":
  tf.test.main()
