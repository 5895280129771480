import importlib.util
import os
import subprocess
import sys

import numpy

print("Running on", sys.executable, "with NumPy", numpy.__version__)
assert sys.argv[0].endswith("path_test.py"), sys.argv
assert importlib.util.find_spec("tensorflow").submodule_search_locations
assert os.path.dirname(os.path.realpath(__file__)) not in sys.path

WHERE = "import wrapt; assert wrapt.__file__.endswith('/rival/wrapt.py'), wrapt"
exec(WHERE)
subprocess.run([sys.executable, "-c", WHERE], check=True)
