"""Makes a fork wait for work that its child could never finish.

A child has none of the other threads. If one was importing a module or loading a
library, the child would wait for that thread's locks for ever.
"""

import os
import threading

held_off = threading.RLock()

if hasattr(os, "register_at_fork"):
  os.register_at_fork(
    before=held_off.acquire,
    after_in_parent=held_off.release,
    after_in_child=held_off.release,
  )
