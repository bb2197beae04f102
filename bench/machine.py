"""What this machine can do at best, for rooflines, and the small C programs that tell."""

from __future__ import annotations

import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

HERE = Path(__file__).parent


@contextmanager
def compiled(source: str, *flags: str) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        command = ["cc", "-O2", "-D_GNU_SOURCE", f"{HERE}/{source}", "-o", f"{folder}/program"]
        subprocess.run([*command, *flags], check=True)
        yield command[-1]


def memory_bandwidth(threads: int) -> float:
    """In bytes per second."""
    with compiled("bandwidth.c") as program:
        readers = [subprocess.Popen(program, stdout=subprocess.PIPE) for _ in range(threads)]
        return sum(float(reader.communicate()[0]) for reader in readers)
