import random

from absl.testing import absltest

from tf_opkit._toolchain import commands, compiler, messages

THEIRS = """\
[[deprecated]] inline int Old() { return 0; }
template <typename T> int Deep(T x) { return x.absent; }
"""


class MessagesTest(absltest.TestCase):
  def compile(self, text, *flags):
    """Returns the arguments of `messages`, for a real compiler's output."""
    own = self.create_tempdir()
    own.create_file("theirs.h", THEIRS)
    source = self.create_tempfile("a.cc", f"#include <theirs.h>\n{text}")
    command = [
      *compiler.find().command,
      "-fsyntax-only",
      "-isystem",
      own.full_path,
      *flags,
      source.full_path,
    ]
    return commands.run(command).stdout, command, [own.full_path]

  def test_only_tensorflows_deprecations_become_a_count(self):
    text = "[[deprecated]] int Mine();\nint F() { int unused; return Old() + Mine() + Old(); }"
    kept, count = messages.split_off_deprecations(*self.compile(text, "-Wall"))
    self.assertEqual(count, 2)
    self.assertRegex(kept, "warning: .*Mine")
    self.assertRegex(kept, "warning: .*unused")
    self.assertNotRegex(kept, "warning: .*Old")
    shown = self.compile(text, "-Wdeprecated-declarations")
    self.assertEqual(messages.split_off_deprecations(*shown), (shown[0], 0))

  def test_the_first_error_stays_on_screen(self):
    text = "int w = Old();\n" + "".join(
      f"int a{i} = missing{i};\n" for i in range(15)
    )
    short = messages.of_failure(*self.compile(text))
    self.assertRegex(short.splitlines()[0], "a.cc:3.*error.*missing0")
    self.assertRegex(
      short.splitlines()[-1], r"Errors not shown: \d+.*-fmax-errors=0"
    )
    self.assertLessEqual(len(short.splitlines()), 31)
    self.assertIn(
      "missing14", messages.of_failure(*self.compile(text, "-fmax-errors=0"))
    )

  def test_an_error_in_a_header_names_the_users_line(self):
    self.assertRegex(
      messages.of_failure(*self.compile("int a = Deep(1);")), "a.cc:2"
    )

  def test_any_lines_give_a_short_message_with_the_first_error(self):
    choose = random.Random(0)
    kinds = [
      "In file included from a.h:1,",
      "a.h:1:1: note: n",
      "a.cc:1:1: warning: w",
      "a.cc: In function F:",
      " 1 | x",
      "",
      "x" * 9999,
    ]
    for _ in range(200):
      lines = choose.choices(kinds, k=choose.randrange(200))
      lines += [
        "a.cc:9:9: error: first",
        *choose.choices([*kinds, "b:1: error: later"], k=200),
      ]
      short = messages.of_failure("\n".join(lines), ["g++"], [])
      self.assertIn("error: first", short)
      self.assertLess(len(short), 13_000)


if __name__ == "__main__":
  absltest.main()
