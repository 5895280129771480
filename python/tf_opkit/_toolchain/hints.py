"""Advice for the errors that op authors meet most."""

import re
from collections.abc import Sequence

from tf_opkit._toolchain import flags, includes, old_spellings

_FOR_CLASSIC = {
  r"error: .*\b(UnchangedShape|ScalarShape|InferenceContext|OpKernel|REGISTER_OP)\W+"
  r"(is not a member|has not been declared|was not declared)"
  r"|error: .*incomplete type .*(InferenceContext|OpKernel)"
  r"|error: (no \w+ named|use of undeclared identifier) '(\w+Shape|OpKernel\w*)'": (
    "Include each header that the source uses, such as common_shape_fns.h, "
    "shape_inference.h or op_kernel.h in tensorflow/core/framework/. They are all "
    "included implicitly only when the precompiled header is used."
  ),
  r"\Wcuda[A-Z]\w+\W+ (was not declared|has not been|does not name)"
  r"|(undeclared identifier|unknown type name) 'cuda[A-Z]": (
    "Include <cuda_runtime.h>, and build with CUDA. TensorFlow's headers include it "
    "only after #define EIGEN_USE_GPU."
  ),
}
_FOR_PORTABLE = {
  r"error: .*\b(OP_REQUIRES\w*|TF_RETURN_IF_ERROR|errors)\b": (
    "A portable op reports an error with opkit::Require(), or returns an "
    "opkit::Status."
  ),
  r"error: .*\b(SetShapeFn|shape_inference|InferenceContext|UnchangedShape)\b": (
    "A portable op declares its shapes with .Shape(), as in "
    ".Shape(opkit::SameAsInput)."
  ),
  r"error: .*\bSetIsStateful\b": "A portable op uses .Stateful() instead.",
  r"\b(REGISTER_OP|REGISTER_KERNEL_BUILDER|OpKernel\w*)\b": (
    "A portable op is declared with OPKIT_OP(), and passes plain functions to "
    ".Kernels()."
  ),
  r"\Wcuda[A-Z]\w+\W+ (was not declared|has not been|does not name)"
  r"|(undeclared identifier|unknown type name) 'cuda[A-Z]": (
    "Include <cuda_runtime.h>, and build with CUDA."
  ),
}
_ADVICE = {
  r"\W(MIN|MAX)\W+ was not declared|undeclared identifier '(MIN|MAX)'": (
    "Include <sys/param.h> for MIN and MAX. TensorFlow's headers no longer do."
  ),
  r"opkit/op\.h(: No such file|' file not found)": (
    "For portable ops, set portable = True in tf_custom_op_library."
  ),
  r"third_party/gpus/cuda/\S*: No such file": (
    "tensorflow-cpu lacks the third_party/gpus/cuda headers. Build against the "
    "`tensorflow` wheel instead."
  ),
  r"null character\(s\) ignored|UTF-16 \(..\) byte order mark": (
    "The file seems to be UTF-16. Save it as UTF-8."
  ),
  r"No space left on device|File too large|File size limit|quota exceeded": (
    "Free some disk space, or set OPKIT_CACHE and TMPDIR to directories on a disk "
    "with free space."
  ),
}


def for_failure(
  output: str, command: Sequence[str], tensorflow_dirs: Sequence[str]
) -> list[str]:
  """Returns the advice that fits a failed command.

  Args:
    output: What it printed.
    command: The command line.
    tensorflow_dirs: TensorFlow's include folders, as `command` spells them.
  """
  is_portable = not tensorflow_dirs and all(
    x in " ".join(command) for x in flags.PORTABLE
  )
  known = (_FOR_PORTABLE if is_portable else _FOR_CLASSIC) | _ADVICE
  advice = [
    text for pattern, text in known.items() if re.search(pattern, output)
  ]
  if not is_portable and (old := old_spellings.advice_for(output)):
    advice += [
      *old,
      "`opkit port DIR` lists every use of an old TensorFlow API, by file and line.",
    ]
  if re.search("protobuf|absl/", output):
    advice += [
      f"{folder} has its own protobuf or Abseil, and only TensorFlow's copies are "
      "compatible with TensorFlow. Take that directory off the include path."
      for folder in includes.folders_containing(command, tensorflow_dirs)
      if folder in output
    ]
  return [f"Hint: {text}" for text in advice]
