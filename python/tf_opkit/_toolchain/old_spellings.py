"""The table of TensorFlow's old C++ names and headers, and their replacements.

Three things use it: the compatibility headers in third_party/tensorflow/old, which make
spellings with an exact replacement compile; the hints after a failed compile; and
`opkit port`. After a change, regenerate the headers with:

  tools/bazel run //python/tests:generated
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

# An object file that uses an old spelling has this section, so the build can report it.
SECTION = ".opkit_old_spellings"

_CORE = "tensorflow/core/"
_CUB = (
  "cub.cuh",
  "block/block_reduce.cuh",
  "block/block_scan.cuh",
  "device/device_radix_sort.cuh",
  "device/device_reduce.cuh",
  "device/device_scan.cuh",
  "device/device_segmented_radix_sort.cuh",
  "device/device_segmented_reduce.cuh",
  "device/device_select.cuh",
  "iterator/counting_input_iterator.cuh",
  "iterator/transform_input_iterator.cuh",
)
_CUDA = ("cuda.h", "cuda_fp16.h", "cuda_runtime.h", "cuda_runtime_api.h")


class Directory(NamedTuple):
  """A directory that has moved. Only its `usual` headers compile under the old name."""

  old: str
  new: str
  usual: tuple[str, ...]


DIRECTORIES = (
  Directory(
    "third_party/eigen3/",
    "",
    (
      *(f"Eigen/{x}" for x in ("Cholesky", "Core", "Eigenvalues", "LU")),
      *(f"Eigen/{x}" for x in ("QR", "SVD", "SparseCholesky", "SparseCore")),
      "unsupported/Eigen/CXX11/Tensor",
      "unsupported/Eigen/CXX11/ThreadPool",
      "unsupported/Eigen/MatrixFunctions",
      "unsupported/Eigen/SpecialFunctions",
    ),
  ),
  Directory(
    "third_party/tensorflow/",
    "tensorflow/",
    (
      *(f"core/framework/{x}.h" for x in ("common_shape_fns", "op")),
      *(f"core/framework/{x}.h" for x in ("op_kernel", "register_types")),
      *(f"core/framework/{x}.h" for x in ("shape_inference", "tensor")),
      *(f"core/framework/{x}.h" for x in ("tensor_shape", "tensor_types")),
      "core/framework/types.h",
      "core/lib/core/errors.h",
      "core/lib/core/status.h",
      "core/platform/types.h",
      "core/util/work_sharder.h",
    ),
  ),
  Directory(
    "tensorflow/stream_executor/",
    "xla/stream_executor/",
    ("blas.h", "device_memory.h", "stream.h", "stream_executor.h"),
  ),
  Directory("third_party/cub/", "cub/", _CUB),
  Directory("gpu/cub/", "cub/", _CUB),
  Directory("external/cub_archive/cub/", "cub/", _CUB),
  Directory("cuda/include/", "", _CUDA),
)

# Single headers that have moved.
HEADERS = {
  f"{_CORE}{old}.h": f"{_CORE}{new}.h"
  for old, new in {
    "kernels/bounds_check": "framework/bounds_check",
    "kernels/cuda_device_array": "kernels/gpu_device_array",
    "kernels/cuda_device_array_gpu": "kernels/gpu_device_array_gpu",
    "kernels/data/dataset": "framework/dataset",
    "kernels/dataset": "framework/dataset",
    "lib/core/blocking_counter": "platform/blocking_counter",
    "platform/default/integral_types": "platform/types",
    "platform/default/logging": "platform/logging",
    "platform/default/mutex": "platform/mutex",
    "platform/default/thread_annotations": "platform/thread_annotations",
    "util/cuda_device_functions": "util/gpu_device_functions",
    "util/cuda_kernel_helper": "util/gpu_kernel_helper",
    "util/cuda_launch_config": "util/gpu_launch_config",
  }.items()
}

# The headers that can hold a `Spelling.definition`. Every source that includes
# TensorFlow includes EVERYWHERE. A STATUS_MEMBER definition goes inside absl::Status.
EVERYWHERE, STATUS_MEMBER = "absl/status/status.h", "absl::Status"
_KERNEL_HELPER = f"{_CORE}util/cuda_kernel_helper.h"


class Spelling(NamedTuple):
  """One old way to write something.

  Attributes:
    word: Text that every use contains.
    advice: A sentence that says what to write instead.
    pattern: Matches a use, within a statement. By default, `word` as a whole word.
      If it has a group named `use`, the rest is only context.
    new: The `re.sub` template that rewrites a use, if it has an exact replacement.
    definition: C++ that makes it compile, if it has an exact replacement.
    header: Where the definition goes.
    error: Matches the compiler's error. By default, any error that names `word`.
    unless: Matches a source in which `word` means something of the library's own.
  """

  word: str
  advice: str
  pattern: str = ""
  new: str | None = None
  definition: str = ""
  header: str = EVERYWHERE
  error: str = ""
  unless: str = ""


def _renamed(old: str, new: str, header: str = EVERYWHERE) -> Spelling:
  """Describes a renamed identifier. If `header` is set, a macro there aliases it."""
  return Spelling(
    old,
    f"Write {new} instead of {old}.",
    new=new,
    definition=f"#ifndef {old}\n#define {old} {new}\n#endif" if header else "",
    header=header,
    unless=rf"#\s*define\s+{old}\b",
  )


_CODES = (
  *("CANCELLED", "UNKNOWN", "INVALID_ARGUMENT", "DEADLINE_EXCEEDED"),
  *("NOT_FOUND", "ALREADY_EXISTS", "PERMISSION_DENIED", "RESOURCE_EXHAUSTED"),
  *("FAILED_PRECONDITION", "ABORTED", "OUT_OF_RANGE", "UNIMPLEMENTED"),
  *("INTERNAL", "UNAVAILABLE", "DATA_LOSS", "UNAUTHENTICATED"),
)
_QUALIFIER = r"(?:(?:::)?\b(?:tensorflow|tf)::|(?<![\w:]))"
_OWN_STATUS = (
  r"Status(?:(?<=class Status)|(?<=struct Status))\s*(?:final\s*)?[{:]"
)
# A simple expression whose name suggests a Status. Protos may have error_message too.
_RECEIVER = (
  r"(?<![\w.>:)\]])((?:\w+(?:\(\))?(?:\.|->))*"
  r"(?:\w*[sS]tatus\w*|st?)(?:\(\))?)"
)
_ARGUMENT = r"(?:[^(),;]|\([^();]*\))+"
# Text in which parentheses pair up, to a depth of 6.
_NESTED = r"(?:[^()]|\(" * 6 + r"[^()]*" + r"\))*" * 6
_STREAM = "context->eigen_gpu_device().stream()"

SPELLINGS = (
  Spelling(
    "OK",
    "Write absl::OkStatus() instead of Status::OK().",
    rf"{_QUALIFIER}Status\s*::\s*OK\s*\(\s*\)",
    "absl::OkStatus()",
    "static Status OK() {\n  OPKIT_NOTE_OLD_SPELLING;\n  return Status();\n}",
    STATUS_MEMBER,
    r"\bOK\W+ is not a member of|no member (named )?['\"]OK['\"]",
    _OWN_STATUS,
  ),
  # It returns a reference, as it used to, so c_str() stays valid as long as the status.
  Spelling(
    "error_message",
    "Write absl::StatusMessageAsCStr(status) instead of "
    "status.error_message().c_str().",
    rf"{_RECEIVER}\.error_message\(\)\.c_str\(\)",
    r"absl::StatusMessageAsCStr(\1)",
    "const std::string& error_message() const {\n"
    "  OPKIT_NOTE_OLD_SPELLING;\n"
    "  static const std::string none;\n"
    "  return IsInlined(rep_) ? none : RepToPointer(rep_)->OPKIT_MESSAGE;\n}",
    STATUS_MEMBER,
    unless=rf"{_OWN_STATUS}|\bgrpc::",
  ),
  Spelling(
    "error_message",
    "Write std::string(status.message()) instead of status.error_message().",
    rf"{_RECEIVER}\.error_message\(\)(?!\.c_str\b)",
    r"std::string(\1.message())",
    unless=rf"{_OWN_STATUS}|\bgrpc::",
  ),
  Spelling(
    "error_message",
    "If this is a Status, write message(), which returns a string_view, instead of "
    "error_message().",
    r"(?:->|\.)\s*error_message\s*\(\s*\)",
    error="(?!)",
    unless=rf"{_OWN_STATUS}|\bgrpc::",
  ),
  *(
    Spelling(
      code,
      f"Write absl::StatusCode::{name} instead of error::{code} in a Status.",
      rf"(\bStatus(?:\s+\w+)?\s*[({{]\s*){_QUALIFIER}errors?::(?:Code::)?{code}\b",
      rf"\1absl::StatusCode::{name}",
      error="(?!)",
    )
    for code in _CODES
    for name in ["k" + code.title().replace("_", "")]
  ),
  Spelling(
    "error::Code",
    "Status takes an absl::StatusCode. Convert the error::Code with static_cast.",
    "(?!)",
    definition="template <typename Code, typename = std::enable_if_t<\n"
    "    std::is_same_v<Code, ::tensorflow::error::Code>>>\n"
    "Status(Code code, absl::string_view message)\n"
    "    : Status(static_cast<absl::StatusCode>(code), message) {\n"
    "  OPKIT_NOTE_OLD_SPELLING;\n}",
    header=STATUS_MEMBER,
    error=r"Status::Status\(tensorflow::error::Code",
  ),
  *(
    _renamed(name, f"TF_{name}", f"{_CORE}platform/thread_annotations.h")
    for name in (
      "EXCLUSIVE_LOCKS_REQUIRED",
      "GUARDED_BY",
      "LOCKS_EXCLUDED",
      "NO_THREAD_SAFETY_ANALYSIS",
      "PT_GUARDED_BY",
      "SHARED_LOCKS_REQUIRED",
    )
  ),
  _renamed("tensorflow_gpu_device_info", "tensorflow_accelerator_device_info"),
  _renamed("getNumCudaMultiProcessors", "getNumGpuMultiProcessors"),
  _renamed("maxCudaThreadsPerBlock", "maxGpuThreadsPerBlock"),
  _renamed("maxCudaThreadsPerMultiProcessor", "maxGpuThreadsPerMultiProcessor"),
  Spelling(
    "GetCudaStream",
    "Write GetGpuStream instead of GetCudaStream.",
    new="GetGpuStream",
    definition="#if GOOGLE_CUDA\nnamespace tensorflow {\n"
    "template <typename Context>  // So that a library's own function wins.\n"
    "cudaStream_t GetCudaStream(Context* context) {\n"
    "  return GetGpuStream(context);\n}\n}\n#endif",
    header=_KERNEL_HELPER,
    unless=r"cudaStream_t\W*\bGetCudaStream\b",
  ),
  Spelling(
    "GetWindowedOutputSize",
    f'Include "{_CORE}framework/kernel_shape_util.h", and give '
    "GetWindowedOutputSize and GetWindowedOutputSizeVerbose a dilation of 1 before "
    "the stride.",
    rf"\bGetWindowedOutputSize(?:Verbose\s*\({_ARGUMENT},|\s*\()"
    rf"(?:{_ARGUMENT},){{5}}{_ARGUMENT}\)",
    definition=f"#include <{_CORE}framework/kernel_shape_util.h>\n"
    "namespace tensorflow {\n"
    + "".join(
      "template <typename... Outputs>\n"
      f"absl::Status {name}(int64_t input, int64_t filter, int64_t stride,\n"
      "    Padding padding, Outputs*... outputs) {\n"
      "  OPKIT_NOTE_OLD_SPELLING;\n"
      f"  return {name}(input, filter, 1, stride, padding, outputs...);\n}}\n"
      for name in ("GetWindowedOutputSize", "GetWindowedOutputSizeVerbose")
    )
    + "}",
    header=f"{_CORE}framework/common_shape_fns.h",
    error=r"\bGetWindowedOutputSize",
  ),
  Spelling(
    "GPUDevice",
    "Write `using GPUDevice = Eigen::GpuDevice;`, which gpu_kernel_helper.h no "
    "longer declares.",
    "(?!)",  # Most libraries have that line, in some header.
    definition="namespace tensorflow { typedef Eigen::GpuDevice GPUDevice; }",
    header=_KERNEL_HELPER,
    error=r"GPUDevice\W+ (is undefined|was not declared|does not name)",
  ),
  # A macro that needed no semicolon would break `if (a) OP_REQUIRES(...); else`.
  Spelling(
    "OP_REQUIRES",
    "OP_REQUIRES needs a semicolon after it, which early TensorFlow did not require.",
    r"(?m)(?<!\\\n)(?<!\\\r\n)^[ \t]*OP_REQUIRES(?:_OK)?\s*"
    rf"\({_NESTED}(?P<use>\))(?=\s*[\w}}])",
    ");",
    error=r"expected \W;\W (before|after do)",
  ),
  # Other libraries have functions with these names, so a macro cannot alias them.
  Spelling(
    "ValueOrDie",
    "Write value() instead of a StatusOr's ValueOrDie().",
    r"\bValueOrDie(?=\s*\()",
    "value",
    unless=r"\barrow::",
  ),
  _renamed("IsLegacyScalar", "TensorShapeUtils::IsScalar", header=""),
  _renamed("IsLegacyVector", "TensorShapeUtils::IsVector", header=""),
  # These have no exact replacement.
  Spelling(
    "PersistentTensor",
    "Keep a plain Tensor instead of a PersistentTensor, and use it without "
    "AccessTensor().",
  ),
  Spelling(
    "allocate_persistent",
    "Write allocate_temp(type, shape, &tensor) instead of allocate_persistent, and "
    "keep that Tensor.",
  ),
  Spelling(
    "StreamMemberHack",
    f"Get the stream with {_STREAM}, after #define EIGEN_USE_GPU.",
    r"\b(?:Cuda|Gpu)StreamMemberHack\b",
    error=r"no member (named )?\Wimplementation\W|StreamMemberHack",
  ),
  Spelling(
    "ThenBlas",
    "StreamExecutor's ThenBlas functions are gone. Call cuBLAS directly, with "
    f"cublasSetStream on {_STREAM}.",
    r"\bThenBlas\w+",
    error=r"\bThenBlas",
  ),
  Spelling(
    "perftools",
    "Write stream_executor instead of the namespace perftools::gputools.",
    r"\bperftools::gputools\b",
    "stream_executor",
    "namespace stream_executor {}\n"
    "namespace perftools::gputools { using namespace ::stream_executor; }",
    "tensorflow/core/platform/stream_executor.h",
    r"perftools\W+ has not been|identifier \Wperftools",
  ),
  Spelling(
    "string",
    "A string tensor holds tensorflow::tstring. Write flat<tensorflow::tstring>() "
    "instead of flat<std::string>(), and likewise for scalar, vec and matrix.",
    r"\b(?:flat|scalar|vec|matrix|tensor|shaped|flat_\w+_dims|TypeConstraint)"
    r"\s*<\s*(?:(?:::)?(?:std|tensorflow|tf)::)?string\s*[>,]",
    error=r"(DataTypeToEnum|IsValidDataType)<std::(__cxx11::)?(basic_)?string",
  ),
  Spelling(
    "long long",
    "TensorFlow's int64 is now int64_t, which is long and not long long. Write "
    "int64_t instead of long long where the two mix, and int64_t{1} instead of 1LL.",
    r"\blong long(?: int)?\s*\*[^;(){}]*=[^;]*<\s*(?:\w+::)?int64\s*>",
    error=r"(?=.*\blong long\b).*(?<!long )\b(long(?! long)|int64(_t)?)\b",
  ),
  Spelling(
    "_VERSION",
    "TensorFlow's newer headers do not define the version macros, so with only "
    "TensorFlow's flags this macro is 0. Define it with -D, as TF OpKit does, or "
    "drop the old branch.",
    r"\bTF_MAJOR_VERSION\b|\bTF_MINOR_VERSION\b",
    error="(?!)",
  ),
  Spelling(
    "__shfl",
    "GPUs since Volta need __shfl_sync and the other _sync variants, with a mask of "
    "the lanes that take part.",
    r"\b__shfl(?:_up|_down|_xor)?(?=\s*\()",
    error=r"\b__shfl(_up|_down|_xor)?\b|Instruction '(shfl|vote)' without",
    unless=r"\b__shfl\w*_sync\b",
  ),
  Spelling(
    "cudaBindTexture",
    "CUDA 12 has no texture references. Use a cudaTextureObject_t, or __ldg.",
    r"\bcudaBindTexture\w*",
    error=r"\bcudaBindTexture|texture is not a template",
  ),
)


def moved(header: str) -> str | None:
  """Returns today's name of a header that has moved."""
  for directory in DIRECTORIES:
    if header.startswith(directory.old):
      new = directory.new + header.removeprefix(directory.old)
      return moved(new) or new
  return HEADERS.get(header)


class Use(NamedTuple):
  """A range of a source, with its replacement, or None if it must be fixed by hand."""

  start: int
  end: int
  replacement: str | None
  advice: str


_NOT_CODE = re.compile(
  r"//(?:\\\r?\n|[^\r\n])*|/\*.*?(?:\*/|\Z)"
  r'|R"([^\s()\\]{0,16})\(.*?(?:\)\1"|\Z)'
  r"""|"(?:\\.|[^"\\\r\n])*"?|'(?:\\[^\r\n][^'\r\n]{0,8}|[^'\\\r\n])'""",
  re.DOTALL,
)
_INCLUDE = re.compile(r'(#[ \t]*include[ \t]*)["<]([^">\r\n]+)[">]')
_MISSING = re.compile(r"([\w./]+)(?:: No such file|' file not found)")


def _blanked(text: str) -> str:
  """Returns a source with spaces in place of its comments and literals."""
  return _NOT_CODE.sub(lambda found: " " * len(found[0]), text)


def _matches(spelling: Spelling, code: str) -> Iterator[re.Match[str]]:
  """Yields matches. For speed, it searches only statements that contain the word."""
  pattern = re.compile(spelling.pattern or rf"\b{spelling.word}\b")
  end = 0
  while (at := code.find(spelling.word, end)) >= 0:
    start = max(code.rfind(";", end, at), end)
    end = code.find(";", at) + 1 or len(code)
    yield from pattern.finditer(code, start, end)


def _header_advice(old: str, new: str) -> str:
  return f'Include "{new}" instead of "{old}".'


def find(text: str, is_own_header: Callable[[str], bool]) -> Iterator[Use]:
  """Yields each use of an old spelling in a C++ or CUDA source, in order.

  Args:
    text: The source.
    is_own_header: Returns whether the library has its own header of a given name.
  """
  code, uses = _blanked(text), []
  for found in _INCLUDE.finditer(text):
    new = moved(old := found[2])
    if new and code[found.start()] == "#" and not is_own_header(old):
      uses.append(Use(*found.span(2), new, _header_advice(old, new)))
  # In a source that does not mention TensorFlow, Status may be another library's.
  is_tensorflows = "tensorflow" in text or "OpKernel" in code
  for spelling in SPELLINGS:
    if spelling.word not in code or (spelling.new and not is_tensorflows):
      continue
    if spelling.unless and re.search(spelling.unless, code):
      continue
    for found in _matches(spelling, code):
      start, end = found.span("use" if "use" in found.re.groupindex else 0)
      # A comment inside a use would be lost.
      is_exact = code[start:end] == text[start:end]
      new = found.expand(spelling.new) if spelling.new and is_exact else None
      uses.append(Use(start, end, new, spelling.advice))
  end = 0
  for use in sorted(uses, key=lambda use: use.start):
    if use.start >= end:
      end = use.end
      yield use


def advice_for(output: str) -> list[str]:
  """Returns what to write for each old spelling that a compiler's errors show."""
  errors = "\n".join(
    x for x in output.splitlines() if re.search(r"\b(error|required from)\b", x)
  )
  advice = [
    _header_advice(old, new)
    for old in dict.fromkeys(_MISSING.findall(errors))
    if (new := moved(old))
  ]
  return advice + [
    spelling.advice
    for spelling in SPELLINGS
    if re.search(spelling.error or rf"\b{spelling.word}\b", errors)
  ]
