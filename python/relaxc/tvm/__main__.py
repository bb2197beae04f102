"""`python -m relaxc.tvm script.py ARGS` runs a program that was written for TVM."""

import os
import runpy
import sys

from . import install

if len(sys.argv) < 2 or not os.path.exists(sys.argv[1]):
    sys.exit("usage: python -m relaxc.tvm script.py [ARGS]")
install()
del sys.argv[0]
sys.path[0] = os.path.dirname(os.path.abspath(sys.argv[0]))
runpy.run_path(sys.argv[0], run_name="__main__")
