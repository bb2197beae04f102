"""How many threads a model's loops could keep busy, by count. It needs only one core.

python bench/tasks.py [--threads N] [--folder DIR] NAME...

The model is told that it has N threads, but each parallel loop runs on one, and is timed. A loop of
T tasks is then taken to last ceil(T / N) / T of that, and all else to stay serial. So the figure is
a ceiling: it leaves out memory bandwidth and the cost of waking threads.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

from models import FOLDER, MODELS, fetch
from tables import Table

import relaxc

SPY = r"""
#include <stdio.h>
#include <time.h>
int __real_rt_parallel(void *, void *, void *, long, _Bool);
static int depth;
static long now(void) {
  struct timespec t;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &t);
  return t.tv_sec * 1000000000 + t.tv_nsec;
}
int __wrap_rt_parallel(void *t, void *body, void *shared, long count, _Bool worth) {
  if (!worth || depth) return __real_rt_parallel(t, body, shared, count, 0);
  const long start = now();
  depth++;
  const int status = __real_rt_parallel(t, body, shared, count, 0);
  depth--;
  const long middle = now();
  FILE *log = fopen(LOG, "a");
  fprintf(log, "%ld %ld ", count, middle - start), fflush(log);
  fprintf(log, "%ld\n", now() - middle), fclose(log);
  return status;
}
"""


def measure(name: str, threads: int, models: Path, folder: Path) -> dict[str, str]:
    log, spy = folder / "loops", folder / "spy.o"
    command = ["cc", "-c", "-fPIC", f'-DLOG="{log}"', "-xc", "-", "-o", str(spy)]
    subprocess.run(command, input=SPY, text=True, check=True)
    flags = f"-Wl,--wrap=rt_parallel {spy}"
    main = relaxc.build(fetch(name, models), threads=threads, cflags=flags)["main"]
    inputs = MODELS[name].inputs()
    main(**inputs)
    log.unlink()
    start = time.thread_time_ns()
    main(**inputs)
    whole = time.thread_time_ns() - start
    spent: Counter[int] = Counter()
    for line in log.read_text().splitlines():
        tasks, inside, logging = map(int, line.split())
        spent[max(tasks, 1)] += inside
        whole -= logging
    in_loops = spent.total()
    shared = sum(ns * -(-tasks // threads) / tasks for tasks, ns in spent.items())
    few = [f"{tasks}: {ns / whole:.0%}" for tasks, ns in spent.most_common() if tasks < threads]
    return {
        "Model": name,
        "Threads busy in loops": f"{in_loops / shared:.1f}",
        "Time outside them": f"{1 - in_loops / whole:.1%}",
        "Too few tasks: share of time": ", ".join(few[:5]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", metavar="NAME", choices=MODELS)
    parser.add_argument("--threads", type=int, default=32)
    parser.add_argument("--folder", type=Path, default=FOLDER)
    options = parser.parse_args()
    table = Table()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["RELAXC_CACHE_DIR"] = f"{folder}/cache"
        for name in options.names:
            table.add(measure(name, options.threads, options.folder, Path(folder)))


if __name__ == "__main__":
    main()
