"""Stands in for nvcc: compiles CUDA into a shared library for the fake driver."""

import re
import struct
import subprocess
import sys
from pathlib import Path

output, source = map(Path, sys.argv[-2:])
text = source.read_text()
text += "".join(f"EXPORT({name})\n" for name in re.findall(r"RT_KERNEL \S+ void (\w+)", text))
language = Path(__file__).with_name("language.h")
command = ["g++", "-std=c++17", "-w", "-shared", "-fPIC", "-include", language, "-xc++", "-"]
subprocess.run([*command, "-o", output], input=text, text=True, check=True)
output.write_bytes(struct.pack("<q", output.stat().st_size) + output.read_bytes())
