import subprocess

from absl.testing import absltest, parameterized

from tests import support


class AttrExamplesTest(parameterized.TestCase):
  @classmethod
  def setUpClass(cls):
    super().setUpClass()
    program = support.built("tf_ops/examples/attr_examples/attr_examples")
    cls.lines = subprocess.check_output([program], text=True).splitlines()

  def test_title(self):
    self.assertEqual(self.lines[0], "All registered ops:")

  @parameterized.parameters(
    ("RestrictedTypeExample", "t:type,allowed=[DT_INT32, DT_FLOAT, DT_BOOL]"),
    ("NumberType", "DT_COMPLEX64"),
    ("EnumExample", 'e:string,allowed=["apple", "orange"]'),
    ("MinIntExample", "a:int,min=2"),
    ("TypeListExample", "a:list(type),min=3,allowed=[DT_INT32, DT_FLOAT]"),
    ("AttrDefaultExample", "i:int,default=0"),
    ("AttrDefaultExampleForAllTypes", "sh:shape,default=[1,2]"),
    ("AttrDefaultExampleForAllTypes", "l_int:list(int),default=[2, 3, 5, 7]"),
  )
  def test_lists_the_op(self, op, attr):
    (line,) = [line for line in self.lines if line.startswith(f"Op<name={op};")]
    self.assertIn(attr, line)


if __name__ == "__main__":
  absltest.main()
