"""The functions of custom_add.so."""

from tf_opkit._runtime import bundled as _bundled

globals().update(_bundled.functions("tutorial/custom_add", __name__))
