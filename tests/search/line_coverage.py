"""Sums gcov's counts for src/ in a build folder. With a file of src/, lists its lines that never ran."""

import json
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path

SOURCES = Path(__file__).resolve().parents[2] / "src"
REQUIRED = 90


def counts(folder):
    """How often each line ran, by file. A header's lines count once."""
    notes = [path for path in Path(folder).rglob("*.gcno") if "CompilerId" not in str(path)]
    command = ["gcov", "--json-format", "--stdout", *notes]
    files = defaultdict(Counter)
    for text in subprocess.run(command, capture_output=True, check=True).stdout.splitlines():
        report = json.loads(text)
        for file in report["files"]:
            path = Path(report["current_working_directory"], file["file"]).resolve()
            for line in file["lines"] if path.is_relative_to(SOURCES) else []:
                files[path][line["line_number"]] += line["count"]
    return files


def main(folder, *listed):
    files, lines, covered = counts(folder), Counter(), Counter()
    for path in map(Path, listed):
        for number, text in enumerate(path.read_text().splitlines(), 1):
            if files[path.resolve()].get(number) == 0:
                print(f"{path}:{number}:{text}")
    for path, runs in sorted(files.items()):
        for part in (path.relative_to(SOURCES).parts[0], "src"):
            lines[part] += len(runs)
            covered[part] += sum(map(bool, runs.values()))
    for part in sorted(lines, key=lambda part: part == "src"):
        print(f"{part:10}{covered[part]:6} of {lines[part]:6}{covered[part] / lines[part]:8.1%}")
    return covered["src"] * 100 < lines["src"] * REQUIRED


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
