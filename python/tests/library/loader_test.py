import pathlib
import textwrap

import tensorflow as tf
from absl.testing import parameterized

from tests import support

TESTDATA = "python/tests/testdata"

PRELUDE = """
import os, shutil, unittest
from tf_opkit import OpLibraryError
from tf_opkit import load_library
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
        assert first.number(tf.float64) == 4 and first.number() == 1
        load_library("override.so")
        assert first.number() == 3
    """)

  def test_kernels_may_come_before_their_op(self):
    self.check("""
        assert not hasattr(load_library("kernel.so"), "number")
        refused("whole.so", "and so does .*kernel.so")
        assert load_library("op.so").number() == 2
    """)

  def test_kernels_that_tensorflow_loaded_before_their_op_are_seen(self):
    self.check("""
        tf.load_library("./kernel.so")
        refused("whole.so", "op Number, and so does TensorFlow itself, or a library")
    """)

  def test_a_sound_classic_library_imports_no_code_that_it_does_not_need(self):
    self.check("""
        import sys
        load_library("whole.so")
        for name in "_build", "_runtime.hosts", "_tensorflow", "_toolchain.options":
          assert f"tf_opkit.{name}" not in sys.modules, name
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

  def test_a_library_that_tensorflow_loaded_and_was_then_rebuilt(self):
    self.check("""
        tf.load_op_library(os.path.abspath("whole.so"))
        data = open("whole.so", "rb").read()
        os.remove("whole.so")
        open("whole.so", "wb").write(data + b"!")
        refused("whole.so", "has changed since.*Restart")
    """)

  def test_a_fork_during_another_threads_load(self):
    self.check("""
        import threading, time
        from tf_opkit._load import loader
        loading = threading.Thread(target=load_library, args=["variant_1.so"])
        loading.start()
        while loading.is_alive() and not loader._checking.locked():
          time.sleep(0.001)
        if not (child := os.fork()):
          import signal; signal.alarm(300)
          load_library("op.so")
          os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
    """)

  def test_each_keeps_its_own_statics_and_they_share_a_resource(self):
    self.check("""
        first, second = load_library("statics_1.so"), load_library("statics_2.so")
        assert first.statics1().numpy().tolist() == [1, 1, 1]
        assert second.statics2().numpy().tolist() == [2, 1, 2]
        assert first.statics1().numpy().tolist() == [1, 2, 3]
    """)

  def test_a_library_that_was_built_in_another_way_keeps_its_statics_too(self):
    self.check("""
        first, second = load_library("plain_statics_1.so"), load_library("plain_statics_2.so")
        assert first.statics1().numpy().tolist() == [1, 1, 1]
        assert second.statics2().numpy().tolist() == [2, 1, 2]
        assert load_library("plain_statics_2.so") is second
        assert load_library("whole.so").number() == 1
    """)

  def test_a_library_of_the_first_release_keeps_its_statics(self):
    self.check("""
        from tf_opkit._binary import record
        facts = record.Record(tf.__version__, "", None)
        record.write(facts, "plain_statics_2.so", "released.so", "objcopy")
        first, second = load_library("plain_statics_1.so"), load_library("released.so")
        assert first.statics1().numpy().tolist() == [1, 1, 1]
        assert second.statics2().numpy().tolist() == [2, 1, 2]
    """)

  def test_a_pickled_op_loads_its_library_in_a_worker(self):
    self.check("""
        import pickle
        with open("op.pickle", "wb") as file:
          pickle.dump(load_library("whole.so").number, file)
    """)
    unpickle = (
      "import pickle; op = lambda: pickle.load(open('op.pickle', 'rb'))"
    )
    self.check(f"{unpickle}; assert op()() == 1")
    self.check(f"""
        {unpickle}
        os.rename("whole.so", "moved.so")
        shutil.copy("statics_1.so", "whole.so")
        with unittest.TestCase().assertRaisesRegex(ImportError, "(?s)whole.so has changed.*load_library"):
          op()
        assert load_library("moved.so").number is op()
    """)

  @parameterized.parameters(
    ("variant", "load_library"),
    ("variant", "tf.load_op_library"),
    ("gradient", "load_library"),
  )
  def test_a_collision_in_another_registry_is_refused(self, kind, load):
    self.check(f"""
        {load}("./{kind}_1.so")
        if {load} is load_library:
          os.remove("{kind}_1.so")
        refused("{kind}_2.so", "(?s)would end this process.*Shared")
        assert load_library("whole.so").number() == 1
    """)

  def test_an_xla_kernel_without_its_op_is_refused(self):
    self.check("""
        refused("xla_only.so", "(?s)would end this process.*Number")
        whole = load_library("whole.so")
        load_library("xla_only.so")
        assert tf.function(whole.number, jit_compile=True)() == 7
    """)


class WithoutRecordTest(LoaderTest):
  """Runs the same on libraries that carry none."""

  def prepare(self, data):
    return data.replace(b".tf_opkit\0", b".stranger\0")


if __name__ == "__main__":
  tf.test.main()
