"""Runs libFuzzer on one parser after another: fuzz FOLDER PARSER... [-libfuzzer_flag=value]..."""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from search.seeds import SEEDS

SOURCES = Path(__file__).resolve().parents[2] / "src"
LONGEST = 4096
NUMBERS = "0 -1 32 33 65536 2147483648 4611686018427387904 9223372036854775807".split()


def dictionary(parser):
    """The words in the strings of the parser's own source, and some awkward numbers."""
    patterns = {"script": ["script/**/*.c", "ops/*.c"], "onnx": ["import/onnx/**/*.*"]}
    patterns["arguments"] = ["driver/*.[ch]", "passes/**/*.c", "target/*.c"]
    paths = [
        p for each in patterns.get(parser, [f"formats/{parser}.c"]) for p in SOURCES.glob(each)
    ]
    strings = re.findall(
        r'\{"([\w. ]+)"|\b([a-z_]+(?=[=:])|(?<=def )[A-Z]\w+)',
        "".join(p.read_text() for p in paths),
    )
    words = {word for pair in strings for word in " ".join(pair).split()}
    return "".join(f'"{word}"\n' for word in sorted(words) + NUMBERS)


def fuzz(folder, parser, flags):
    corpus, findings = folder / parser / "corpus", folder / parser / "findings"
    findings.mkdir(parents=True, exist_ok=True)
    if not corpus.exists():
        corpus.mkdir()
        for at, seed in enumerate(SEEDS[parser]()):
            if len(seed) <= LONGEST:
                (corpus / f"seed-{at}").write_bytes(seed)
    (folder / parser / "words").write_text(dictionary(parser))
    command = [folder / "tests/search/fuzz", corpus, f"-dict={folder / parser / 'words'}"]
    command += [f"-artifact_prefix={findings}/", f"-max_len={LONGEST}"]
    command += ["-rss_limit_mb=4096", "-print_final_stats=1", *flags]
    env = {**os.environ, "PARSER": parser, "RELAXC_VERIFY_PASSES": "1"}
    env |= {"ASAN_OPTIONS": "malloc_context_size=2", "UBSAN_OPTIONS": "print_stacktrace=1"}
    log, before, start = folder / parser / "log", os.times(), time.monotonic()
    with tempfile.TemporaryDirectory() as empty, log.open("w") as file:
        status = subprocess.run(command, cwd=empty, env=env, stderr=file).returncode
    cpu = sum(os.times()[2:4]) - sum(before[2:4])
    runs = re.findall(r"number_of_executed_units: (\d+)", log.read_text(errors="replace"))
    print(
        f"{parser}: {int(runs[-1]) if runs else 0:,} inputs in {(time.monotonic() - start) / 60:.1f}"
        f" minutes ({cpu / 60:.1f} of CPU); {f'see {log}' if status else 'nothing found'}",
        flush=True,
    )
    return status


if __name__ == "__main__":
    folder, *words = sys.argv[1:]
    flags = [word for word in words if word.startswith("-")]
    parsers = [word for word in words if word not in flags] or SEEDS
    sys.exit(any([fuzz(Path(folder).resolve(), parser, flags) for parser in parsers]))
