"""`python -m relaxc.onnxruntime app.py ARGS` runs a program that was written for ONNX Runtime."""

from .._stand_in import run_program
from ._install import install

run_program("relaxc.onnxruntime", install)
