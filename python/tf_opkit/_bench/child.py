"""The process of a host other than TensorFlow, which calls jobs.py's functions."""

import contextlib
import sys

from tf_opkit._bench import jobs
from tf_opkit._check.compare import children

if __name__ == "__main__":
  # Import it while the parent is busy. `prepare` reports any error.
  with contextlib.suppress(Exception):
    jobs.started(sys.argv[1])
  children.serve(lambda what, *rest: getattr(jobs, what)(sys.argv[1], *rest))
