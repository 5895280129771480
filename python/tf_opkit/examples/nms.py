"""Non-maximum suppression, as portable ops."""

from tf_opkit import _bundled

globals().update(_bundled.functions("examples/nms", __name__))
