"""What became of the labels, macros and flags of TensorFlow's builds."""

import functools
import re

RULES = "@opkit//tools:defs.bzl"
FRAMEWORK = "@opkit//third_party/tensorflow:framework"
HEADERS = "@opkit//third_party/tensorflow:headers"
PYTHON = "@opkit//third_party/tensorflow:tensorflow_py"
CUDA_HEADERS = "@opkit//third_party/cuda:headers"

_TF = "(?:@org_tensorflow)?//tensorflow"
_THIRD_PARTY = "(?:@org_tensorflow)?//third_party"
_OLD = re.compile(
  rf"{_TF}[:/]|@org_tensorflow//|@local_(config_(tf|cuda|rocm)|tsl|xla)//"
)
# The first match wins. "" drops a label that every op library depends on implicitly.
_LABELS = [
  (rf"{_TF}:(windows|android|ios)", r"@platforms//os:\1"),
  (rf"({_TF}|@local_config_cuda//cuda):(darwin|macos)", "@platforms//os:osx"),
  (
    r"@bazel_tools//platforms:(x86_\d+|arm|aarch64|ppc|s390x)",
    r"@platforms//cpu:\1",
  ),
  (
    r"@bazel_tools//platforms:(windows|linux|osx|freebsd)",
    r"@platforms//os:\1",
  ),
  (r"@local_config_cuda//cuda:using_nvcc", "@opkit//third_party/cuda:enabled"),
  (r"@local_config_cuda//cuda:(cuda|cub)_headers", CUDA_HEADERS),
  (r"@local_config_cuda//cuda:cudart(_static)?|@cub_archive//:cub", ""),
  (r"@local_config_tf//:libtensorflow_framework", FRAMEWORK),
  (
    rf"@local_config_tf//:tf_header_lib|{_TF}/core:framework_headers_lib",
    HEADERS,
  ),
  (rf"{_TF}(:tensorflow_py.*|/python([:/].*)?|/core\b.*_py(_pb2)?)", PYTHON),
  (rf"{_TF}/contrib/util(:util_py)?|@six_archive//:six", PYTHON),
  (rf"{_TF}/(core|cc)\b.*[:_](test|testlib|test_main|testutil)", None),
  (rf"{_TF}/core/kernels:(bounds_check|ops_util\w*|\w+_hdrs)", FRAMEWORK),
  (
    rf"{_TF}/(cc\b.*|compiler/.*|core/kernels\b.*|core:(tensorflow|\w+_session))",
    "@opkit//third_party/tensorflow:tensorflow_cc",
  ),
  (rf"{_TF}/core(:.*|/(framework|lib|platform|util)\b.*)?", FRAMEWORK),
  (rf"{_TF}:libtensorflow_framework.*", FRAMEWORK),
  (rf"{_THIRD_PARTY}/eigen3(:eigen3)?|@eigen_archive//.*", FRAMEWORK),
  (rf"{_THIRD_PARTY}/py/numpy(:numpy)?", "@opkit//third_party/py/numpy"),
]
# A workspace may define these itself, so they are rewritten only in an old BUILD file.
_BUNDLED = [
  (r"@com_google_absl//.*", "@opkit//third_party/tensorflow:absl"),
  (
    r"@(com_google_protobuf|protobuf|protobuf_archive)//:protobuf(_headers)?",
    "@opkit//third_party/tensorflow:protobuf",
  ),
  (r"@com_googlesource_code_re2//:re2", "@opkit//third_party/tensorflow:re2"),
  (r"@absl_py//absl\b.*", "@opkit//third_party/py/absl"),
]

# Maps each old macro name to the name of our rule.
MACROS = {
  old: new
  for new, others in {
    "cc_binary": ["tf_cc_binary"],
    "cc_library": [],
    "cuda_py_test": [
      "cuda_py_strict_test",
      "gpu_py_test",
      "gpu_py_strict_test",
    ],
    "if_cuda": ["if_cuda_is_configured", "if_cuda_or_rocm"],
    "py_binary": ["py_strict_binary", "pytype_strict_binary"],
    "py_library": [
      "py_strict_library",
      "pytype_library",
      "pytype_strict_library",
    ],
    "tf_copts": [],
    "tf_cuda_tests_tags": ["tf_gpu_tests_tags"],
    "tf_custom_op_library": ["custom_op_library"],
    "tf_custom_op_py_library": ["tf_custom_op_py_strict_library"],
    "tf_py_test": ["py_test", "py_strict_test", "tf_py_strict_test"],
  }.items()
  for old in [new, *others]
}
# The files from which Bazel 9 loads the rules that used to be built in.
RULE_SETS = {
  "cc": "@rules_cc//cc:defs.bzl",
  "py": "@rules_python//python:defs.bzl",
}
# The names in the tensorflow/custom-op template for flags that our rule sets itself.
FLAG_NAMES = ("CPLUSPLUS_VERSION", "D_GLIBCXX_USE_CXX11_ABI")
OLD_FLAG = re.compile(
  r"-std=(c|gnu)\+\+(0x|11|14)|-D_GLIBCXX_USE_CXX11_ABI=.|-x cuda|-nvcc_options=.*"
  r"|-D(GOOGLE_CUDA|TENSORFLOW_USE_NVCC)(=1)?|-Wl,-rpath,.*local_config_cuda.*"
)
_IN_LIBRARY = (
  "List its sources in a tf_custom_op_library named x.so, and depend on x_alwayslink "
  "to link them."
)
ADVICE = {
  "tf_cc_test": "TensorFlow's wheel lacks OpsTestBase, so test the op from Python.",
  "tf_gen_op_libs": _IN_LIBRARY,
  "tf_gen_op_wrapper_py": "Use the module that tf.load_op_library returns.",
  "tf_kernel_library": _IN_LIBRARY,
}


def is_old(label: str) -> bool:
  """Whether a label is in TensorFlow's tree, or in a repository that it generated."""
  return bool(_OLD.match(label))


@functools.lru_cache(maxsize=4096)
def moved(label: str, with_bundled: bool = True) -> str | None:
  """Returns today's label, "" if none is needed, or None if it is not known."""
  if "//" in label:
    for pattern, new in _LABELS + _BUNDLED * with_bundled:
      if found := re.fullmatch(pattern, label):
        return new and found.expand(new)
  return None
