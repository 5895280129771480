"""The table of old spellings, on text alone. build/old_code_test.py compiles them."""

import os
import random

from absl.testing import absltest, parameterized

from tests import old_headers
from tf_opkit._toolchain import old_spellings, target

START = '#include "tensorflow/core/framework/op.h"\n'
PAIRS = [
  (
    '  OP_REQUIRES(c, f(")"), g(h())) int a;',
    '  OP_REQUIRES(c, f(")"), g(h())); int a;',
  ),
  ("return Status::OK();", "return absl::OkStatus();"),
  ("a ? ::tensorflow::Status :: OK( ) : b", "a ? absl::OkStatus() : b"),
  ("f(c->status().error_message());", "f(std::string(c->status().message()));"),
  ("p = s.error_message().c_str();", "p = absl::StatusMessageAsCStr(s);"),
  ('Status(error::NOT_FOUND, "a")', 'Status(absl::StatusCode::kNotFound, "a")'),
  ("int a PT_GUARDED_BY(mu_);", "int a TF_PT_GUARDED_BY(mu_);"),
  ("# include <third_party/eigen3/Eigen/Core>", "# include <Eigen/Core>"),
  (
    '#include "third_party/tensorflow/core/kernels/bounds_check.h"',
    '#include "tensorflow/core/framework/bounds_check.h"',
  ),
]
UNTOUCHED = [
  "#define MUST(x) \\\n  OP_REQUIRES_OK(c, x)\nint a;",
  "  OP_REQUIRES_OK(c, f(x));",
  "// Status::OK()",
  '/* "\n#include "third_party/eigen3/Eigen/Core" */',
  'puts("\\" Status::OK()");',
  'R"x(" )" Status::OK())x";',
  "char c = '\"'; int n = 1'000;",
  "arrow::Status::OK(); MyStatus::OK(); TF_GUARDED_BY(a)",
  "if (status.code() == error::NOT_FOUND) {}",
]


def ported(text, own=()):
  uses = list(old_spellings.find(text, own.__contains__))
  for use in reversed(uses):
    if use.replacement is not None:
      text = text[: use.start] + use.replacement + text[use.end :]
  return text


class OldSpellingsTest(parameterized.TestCase):
  def test_any_mix_of_lines_is_ported_line_by_line_and_once(self):
    choose = random.Random(0)
    for _ in range(300):
      lines = choose.choices([*PAIRS, *((x, x) for x in UNTOUCHED)], k=8)
      end = choose.choice(["\n", "\r\n"])
      old, new = (START + end.join(side) for side in zip(*lines, strict=True))
      self.assertEqual(ported(old), new)
      self.assertEmpty(list(old_spellings.find(new, bool)))

  @parameterized.parameters(
    ("PersistentTensor kept_;", "plain Tensor"),
    ("x.flat<std::string>()", "tstring"),
    ("const long long* p = x.flat<int64>().data();", "int64_t"),
    ("stream->implementation()->GpuStreamMemberHack()", "eigen_gpu_device"),
    ("reply.error_message()", "If this is a Status"),
    ("Status::OK(/* Fine. */)", "OkStatus"),
    ("GetWindowedOutputSize(a, f(b, c), 1, p, &d, &e)", "dilation"),
    ("GetWindowedOutputSizeVerbose(a, b, 1, p, &d, &e, &f)", "dilation"),
  )
  def test_what_is_not_certain_gets_advice_and_no_edit(self, line, advice):
    (use,) = old_spellings.find(START + line, bool)
    self.assertIsNone(use.replacement)
    self.assertIn(advice, use.advice)

  def test_a_librarys_own_names_stay(self):
    header = "third_party/eigen3/Eigen/Core"
    for text in [
      f'#include "{header}"',
      f"{START}class Status {{}}; auto a = Status::OK();",
      f"{START}#define GUARDED_BY(x)\nint a GUARDED_BY(b);",
      "auto in_a_file_without_the_framework = Status::OK();",
    ]:
      self.assertEqual(ported(text, own=[header]), text)

  def test_each_header_leads_to_one_of_tensorflows(self):
    root = target.installed().root
    names = map(old_spellings.moved, old_headers.moved_headers())
    absent = [
      name
      for name in names
      if not name.startswith(("cub/", "cuda"))  # The toolkit's.
      and not os.path.exists(f"{root}/include/{name}")
    ]
    self.assertEmpty(absent)


if __name__ == "__main__":
  absltest.main()
