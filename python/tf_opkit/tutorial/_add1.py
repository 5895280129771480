"""The functions of add1.so."""

from tf_opkit import _bundled

globals().update(_bundled.functions("tutorial/add1", __name__))
