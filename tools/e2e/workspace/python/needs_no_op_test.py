import sys

assert not any("opkit_tensorflow" in entry for entry in sys.path)
