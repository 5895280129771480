"""Advice for compile errors that come of an older TensorFlow's spellings."""

import re

_ADVICE = {
  r"\bOK\W+ is not a member of|no member named 'OK'": (
    "Write absl::OkStatus() for Status::OK()."
  ),
  r"no member named \Werror_message": (
    "Write status.message() for status.error_message()."
  ),
  r"third_party/eigen3/\S*(: No such file|' file not found)": (
    'Drop third_party/eigen3/ from the include: "unsupported/Eigen/CXX11/Tensor".'
  ),
  r"default/integral_types\.h(: No such file|' file not found)": (
    "Include <cstdint> for platform/default/integral_types.h, and write int64_t."
  ),
  r"null character\(s\) ignored|UTF-16 \(..\) byte order mark": (
    "The file seems to be UTF-16. Save it as UTF-8."
  ),
  r"No space left on device|File too large|File size limit": (
    "Free some disk space, or set OPKIT_CACHE and TMPDIR to folders that have some."
  ),
}


def with_advice(output: str) -> str:
  """Returns a compiler's output, followed by any advice that fits it."""
  advice = [
    text for pattern, text in _ADVICE.items() if re.search(pattern, output)
  ]
  return "\n".join([output.rstrip(), *(f"Hint: {text}" for text in advice)])
