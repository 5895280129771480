"""The functions of add1.so."""

from tf_opkit._runtime import bundled

globals().update(bundled.functions("tutorial/add1"))
