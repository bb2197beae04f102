"""`python -m relaxc.tvm script.py ARGS` runs a program that was written for TVM."""

from .._stand_in import run_program
from . import install

run_program("relaxc.tvm", install)
