"""A portable library in LD_PRELOAD, in a server that has TensorFlow linked in."""

import functools
import os
import pathlib
import subprocess

import tensorflow as tf
from absl.testing import absltest, parameterized

import tf_opkit
from tests import support
from tests.portable import library

os.environ["OPKIT_CACHE"] = support.CACHE

TENSORFLOW = ["libtensorflow_cc.so.2", "libtensorflow_framework.so.2"]


@functools.cache
def server():
  source = pathlib.Path(os.path.abspath(__file__)).with_name("server.c")
  file, folder = library.folder() / "server", tf.sysconfig.get_lib()
  flags = [f"-I{tf.sysconfig.get_include()}", f"-L{folder}", "-rdynamic"]
  flags += [f"-Wl,-rpath,{folder}", *(f"-l:{x}" for x in TENSORFLOW), "-ldl"]
  subprocess.check_call(["gcc", source, "-o", file, *flags])
  return file


@functools.cache
def model():
  """Saves a model with ops of two libraries. Returns it, and a request for each."""
  ops = tf_opkit.load_library(library.path())
  more = tf_opkit.load_library(library.path("everywhere"))

  def words(x):
    found = ops.words(tf.strings.as_string(x[0]) + " and more")
    return tf.cast(tf.size(found), tf.float32)

  functions = {
    "numbers": lambda x: more.cube(ops.flip(ops.times(x, k=3))),
    "state": lambda x: x + tf.cast(ops.count(), tf.float32),
    "words": words,
  }
  signatures = {
    name: tf.function(function).get_concrete_function(tf.TensorSpec([None]))
    for name, function in functions.items()
  }
  tf.saved_model.save(tf.Module(), folder := library.folder() / "m", signatures)
  with tf.compat.v1.Session(graph=tf.Graph()) as session:
    graph = tf.compat.v1.saved_model.load(session, ["serve"], str(folder))
  requests = {}
  for name in functions:
    found = graph.signature_def[name]
    ends = [*found.inputs.values(), *found.outputs.values()]
    requests[name] = " ".join(x.name.removesuffix(":0") for x in ends) + " 1\n"
  return folder, requests


def serve(*names, first=(), **env):
  """Returns the answers to some requests, and the log. With none, loads no model."""
  preloaded = [*first, library.path(), library.path("everywhere")]
  result = subprocess.run(
    [server(), *([model()[0]] if names else [])],
    input="".join(model()[1][name] for name in names),
    env=os.environ | {"LD_PRELOAD": " ".join(preloaded), **env},
    capture_output=True,
    text=True,
    check=False,
  )
  assert not result.returncode, result.stderr
  return result.stdout.splitlines(), result.stderr


class PreloadTest(parameterized.TestCase):
  def test_ops_register_before_tensorflows_own_constructors_run(self):
    # The last library in LD_PRELOAD starts first.
    first = [f"{tf.sysconfig.get_lib()}/{name}" for name in TENSORFLOW]
    answers, log = serve(
      "numbers", "state", "state", "words", first=first, LD_DEBUG="libs"
    )
    self.assertEqual(answers, ["27", "2", "3", "3"])
    self.assertRegex(
      log, r"(?s)init: \S*portable.so.*init: \S*libtensorflow_framework"
    )
    self.assertNotIn("opkit:", log)

  def test_only_string_tensors_need_the_string_functions(self):
    answers, _ = serve("numbers", "words", "numbers", UNLINKED="TF_String")
    self.assertEqual(answers[::2], ["27", "27"])
    self.assertIn("String tensors need TF_StringCopy", answers[1])

  @parameterized.parameters("_Z", "TF_AllocateTemp", "TF_KernelBuilder_Host")
  def test_cpu_ops_run_without(self, start):
    self.assertEqual(serve("numbers", UNLINKED=start)[0], ["27"])

  def test_a_missing_function_is_named(self):
    answers, log = serve("numbers", UNLINKED="TF_GetInput")
    self.assertIn("Op type not registered", answers[0])
    self.assertIn("this program lacks TF_GetInput", log)

  @parameterized.parameters(
    ("nothing", r"Times in TensorFlow 2\.\S+: registered\n"),
    ("TF_String", "Times .*: registered, but not for string tensors"),
    ("TF_", "an op is not registered, as this program lacks TF_Version"),
    (
      "TF_OpDefinitionBuilderSetIsStateful",
      "(?s)Times [^\n]*: registered\n.*Count is not registered",
    ),
  )
  def test_the_library_says_whether_a_server_will_work(self, start, said):
    self.assertRegex(serve(UNLINKED=start, OPKIT_SHOW_OPS="1")[1], said)

  def test_a_program_without_tensorflow_hears_nothing(self):
    env = {"LD_PRELOAD": library.path()}
    said = subprocess.check_output("/bin/sh -c : 2>&1", shell=True, env=env)
    self.assertEqual(said, b"")


if __name__ == "__main__":
  absltest.main()
