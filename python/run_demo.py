"""`opkit demo`, for a Python that may lack click."""

import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

from tf_opkit._cli import demo

if __name__ == "__main__":
  demo.main()
