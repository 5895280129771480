"""The functions of custom_add.so."""

from tf_opkit._runtime import bundled

globals().update(bundled.functions("tutorial/custom_add"))
