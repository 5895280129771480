"""The functions of custom_add.so."""

from tf_opkit import _bundled

globals().update(_bundled.functions("tutorial/custom_add", __name__))
