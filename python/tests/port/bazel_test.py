"""Ported BUILD files, by the calls that they make. //tools/e2e builds one."""

from absl.testing import absltest

from tests.port import library

RULES = "@opkit//tools:defs.bzl"
THIRD_PARTY = "@opkit//third_party"
WORKSPACE = {
  "WORKSPACE": 'local_repository(name = "opkit", path = "../tf-opkit")'
}


class BazelTest(library.PortTest):
  def targets(self, name):
    """Evaluates a BUILD file, in which only what is loaded or built in has a value."""
    found = {}

    def rule(kind):
      return lambda name, **given: found.update({name: (kind, given)})

    def load(label, *symbols):
      for x in symbols:
        names[x] = (lambda a: a) if x == "if_cuda" else rule(f"{label}%{x}")

    names = {x: rule(x) for x in ("config_setting", "filegroup")}
    names |= {"load": load, "select": lambda x: x["//conditions:default"]}
    exec(self.read(name), names)
    return found

  def test_tensorflows_tree(self):
    folder = "tensorflow/examples/scale"
    build = """\
      load("//tensorflow:tensorflow.bzl", "tf_custom_op_library", test = "gpu_py_test")
      tf_custom_op_library(
          name = "scale.so",
          deps = ["//tensorflow/core:lib", "@com_google_absl//absl/strings"],
          visibility = ["//tensorflow:internal", "//other:__pkg__"],
      )
      test(
          name = "scale_test",
          python_version = "PY2",
          deps = select({"//conditions:default": ["//tensorflow/python:math_ops"]}) + [
              "//tensorflow:tensorflow_py",
              "//tensorflow/examples/scale:wrapper",
              "//tensorflow/python:array_ops",
          ],
      )
      """
    left = self.port(
      WORKSPACE
      | {
        f"{folder}/BUILD": build,
        f"{folder}/scale.py": "",
        f"{folder}/scale_test.py": "from tensorflow.examples.scale import scale",
      },
      folder,
    )
    self.assertEmpty(left)
    self.assertEqual(
      self.read(f"{folder}/scale_test.py"), "from scale import scale"
    )
    self.assertEqual(
      self.targets(f"{folder}/BUILD"),
      {
        "scale.so": (
          f"{RULES}%tf_custom_op_library",
          {
            "deps": [f"{THIRD_PARTY}/tensorflow:absl"],
            "visibility": ["//visibility:public"],
          },
        ),
        "scale_test": (
          f"{RULES}%cuda_py_test",
          {
            "deps": [
              f"{THIRD_PARTY}/tensorflow:tensorflow_py",
              f"//{folder}:wrapper",
            ],
            "imports": [".."],
            "legacy_create_init": 0,
          },
        ),
      },
    )

  def test_the_labels_of_a_folder_that_has_moved(self):
    build = (
      'filegroup(name = "a", srcs = ["//tensorflow/contrib/scale/cc:op.h"])'
    )
    self.port(WORKSPACE | {"ops/scale/BUILD": build, "ops/scale/cc/BUILD": ""})
    self.assertEqual(
      self.targets("ops/scale/BUILD")["a"][1], {"srcs": ["//ops/scale/cc:op.h"]}
    )

  def test_the_custom_op_template(self):
    build = """\
      load("@local_config_cuda//cuda:build_defs.bzl", "if_cuda_is_configured")
      config_setting(name = "windows", constraint_values = ["@bazel_tools//platforms:windows"])
      cc_library(
          name = "gpu",
          srcs = ["scale.cu.cc"],
          hdrs = ["scale.h"],
          copts = if_cuda_is_configured(["-x cuda", "-nvcc_options=ftz=true"]),
          deps = [":helper", "@local_config_cuda//cuda:cuda_headers"],
      )
      cc_binary(
          name = "_scale.so",
          srcs = ["scale.cc"],
          linkshared = 1,
          copts = ["-std=c++11", "-DFAST", "-D_GLIBCXX_USE_CXX11_ABI=0"],
          deps = ["@local_config_tf//:tf_header_lib"] + if_cuda_is_configured([":gpu"]),
      )
      cc_binary(name = "plain.so", linkshared = 1)
      """
    self.assertEmpty(self.port(WORKSPACE | {"BUILD": build}))
    self.assertEqual(
      self.targets("BUILD"),
      {
        "windows": (
          "config_setting",
          {"constraint_values": ["@platforms//os:windows"]},
        ),
        "gpu": ("filegroup", {"srcs": ["scale.cu.cc", "scale.h"]}),
        "_scale.so": (
          f"{RULES}%tf_custom_op_library",
          {
            "srcs": ["scale.cc"],
            "gpu_srcs": [":gpu"],
            "gpu_deps": [":helper"],
            "copts": ["-DFAST"],
            "nvcc_opts": ["--ftz=true"],
          },
        ),
        "plain.so": ("@rules_cc//cc:defs.bzl%cc_binary", {"linkshared": 1}),
      },
    )

  def test_the_macro_of_addons(self):
    build = """\
      load("//ops:rules.bzl", "custom_op_library")
      custom_op_library(name = "a.so", cuda_srcs = ["a.cu.cc"], cuda_deps = ["@cub_archive//:cub"])
      """
    self.port(WORKSPACE | {"BUILD": build})
    self.assertEqual(
      self.targets("BUILD"),
      {"a.so": (f"{RULES}%tf_custom_op_library", {"gpu_srcs": ["a.cu.cc"]})},
    )

  def test_a_file_of_today_stays(self):
    build = 'py_test(name = "a", deps = ["//third_party/py/numpy", "@absl_py//absl/flags"])'
    self.assertEmpty(
      self.port(WORKSPACE | {"BUILD": build, "third_party/py/numpy/BUILD": ""})
    )
    self.assertEqual(self.read("BUILD"), build)

  def test_what_has_no_counterpart_is_listed(self):
    build = """\
      load("//tensorflow:tensorflow.bzl", "tf_cc_test", "tf_copts")
      tf_cc_test(name = "a", copts = tf_copts(), deps = ["//tensorflow/core:testlib"])
      cc_library(name = "unused", srcs = ["a.cu.cc"])
      """
    left = self.port(
      {"a/BUILD": build, "b/BUILD": '\nf("//tensorflow/core"', "WORKSPACE": ""}
    )
    self.assertRegex(
      "\n".join(left),
      r"^WORKSPACE:1: .*no @opkit.*\na/BUILD:1: .*tf_cc_test.*\na/BUILD:2: .*testlib.*\n"
      r"a/BUILD:3: .*gpu_srcs.*\nb/BUILD:2: This is not Starlark.*$",
    )


if __name__ == "__main__":
  absltest.main()
