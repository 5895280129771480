"""Non-maximum suppression, as portable ops."""

from tf_opkit._runtime import bundled as _bundled

globals().update(_bundled.functions("examples/nms", __name__))
