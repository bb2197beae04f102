"""Classifies some files, and saves the results into the file that the last argument names."""

import json
import sys
from pathlib import Path

import numpy as np
from magika import Magika

contents = [
    Path(__file__).read_bytes(),
    json.dumps({f"key{i}": list(range(i)) for i in range(20)}).encode(),
    b"#include <stdio.h>\n\nint main(void) {\n" + b'  printf("%d\\n", 7);\n' * 9 + b"}\n",
    b"a,b,c\n" + b"1,2.5,three\n" * 40,
]
results = list(map(Magika().identify_bytes, contents))
np.savez(sys.argv[-1], labels=[str(r.dl.label) for r in results], scores=[r.score for r in results])
