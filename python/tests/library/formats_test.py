import contextlib
import json
import random
import subprocess
import zlib

from absl.testing import absltest
from tensorflow.core.framework import kernel_def_pb2

from tests import support
from tf_opkit._binary import elf, record
from tf_opkit._errors import OpLibraryError
from tf_opkit._opdef import contents
from tf_opkit._runtime.opdef import wire


def whole_library():
  return str(support.built("python/tests/testdata/whole.so"))


def kernel(types=None, **fields):
  if types:
    fields["constraint"] = [
      {"name": "T", "allowed_values": {"list": {"type": types}}}
    ]
  kernel_def = kernel_def_pb2.KernelDef(
    **{"op": "A", "device_type": "CPU", **fields}
  )
  return contents.Kernel.parse(kernel_def.SerializeToString())


class KernelTest(absltest.TestCase):
  def test_reads_what_protobuf_writes(self):
    choose = random.Random(0)
    for _ in range(200):
      priority, label = (
        choose.randint(-(2**31), 2**31 - 1),
        "é" * choose.randint(0, 200),
      )
      found = kernel(priority=priority, label=label)
      self.assertEqual((found.priority, found.label), (priority, label))

  def test_random_bytes_parse_or_raise_value_error(self):
    choose, parsed = random.Random(0), 0
    for _ in range(2000):
      with contextlib.suppress(ValueError):
        wire.Message(choose.randbytes(choose.randint(1, 6)))
        parsed += 1
    self.assertBetween(parsed, 1, 1000)

  def test_clashes(self):
    for other, clashes in [
      (kernel([2, 3]), True),
      (kernel(), True),
      (kernel([3]), False),
      (kernel(label="x"), False),
      (kernel(priority=-1), False),
      (kernel(device_type="GPU"), False),
    ]:
      self.assertEqual(kernel([1, 2]).clashes_with(other), clashes)
      self.assertEqual(other.clashes_with(kernel([1, 2])), clashes)


class RecordTest(absltest.TestCase):
  def test_the_build_records_ops_and_kernels(self):
    found = record.read(elf.Elf(whole_library()))
    self.assertEqual(found.contents.ops, ["Number"])
    self.assertEqual(
      list(map(str, found.contents.kernels)), ["CPU kernel for the op Number"]
    )
    self.assertEndsWith(found.rebuild, "build //python/tests/testdata:whole.so")

  def with_record(self, fields):
    """Writes the documented format without the help of `record`."""
    section = self.create_tempfile(content="00000000" + json.dumps(fields))
    path = self.create_tempfile().full_path
    subprocess.run(
      [
        "objcopy",
        f"--update-section=.tf_opkit={section.full_path}",
        whole_library(),
        path,
      ],
      check=True,
    )
    library = elf.Elf(path)
    at, data = library.sections[".tf_opkit"].start, library.data
    library.data = (
      data[:at]
      + b"%08x" % zlib.crc32(data[:at] + data[at + 8 :])
      + data[at + 8 :]
    )
    return library

  def test_format_1_stays_readable(self):
    found = record.read(
      self.with_record(
        {
          "format": 1,
          "tensorflow": "2.22.0",
          "rebuild": "make",
          "code_crc": 0,
          "contents": {"ops": "CgMKAUE=", "kernels": "CgFBEgNDUFU="},
        }
      )
    )
    self.assertEqual((found.tensorflow, found.rebuild), ("2.22.0", "make"))
    self.assertEqual(
      (found.contents.ops, found.contents.kernels), (["A"], [kernel()])
    )

  def test_a_later_format_counts_as_no_record(self):
    self.assertIsNone(record.read(self.with_record({"format": 99})))

  def test_a_corrupt_header_never_raises_anything_else(self):
    choose, whole, refused = random.Random(0), elf.Elf(whole_library()).data, 0
    file = self.create_tempfile()
    for _ in range(300):
      data = bytearray(whole)
      data[choose.choice([*range(400), *range(-2000, 0)])] = choose.randrange(
        256
      )
      file.write_bytes(data)
      try:
        library = elf.Elf(file.full_path)
        record.read(library), library.needed
      except OpLibraryError:
        refused += 1
    self.assertGreater(refused, 0)


if __name__ == "__main__":
  absltest.main()
