"""Sums gcov's counts in a build folder. With a C file, lists its lines that never ran."""

import json
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FOLDERS = "src", "python"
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
            counted = any(path.is_relative_to(ROOT / folder) for folder in FOLDERS)
            for line in file["lines"] if counted else []:
                files[path][line["line_number"]] += line["count"]
    return files


def main(folder, *listed):
    files, lines, covered = counts(folder), Counter(), Counter()
    for path in map(Path, listed):
        for number, text in enumerate(path.read_text().splitlines(), 1):
            if files[path.resolve()].get(number) == 0:
                print(f"{path}:{number}:{text}")
    for path, runs in sorted(files.items()):
        top, inner = path.relative_to(ROOT).parts[:2]
        for part in top, f"{top}/{inner}":
            lines[part] += len(runs)
            covered[part] += sum(map(bool, runs.values()))
    for part in sorted(lines):
        print(f"{part:14}{covered[part]:6} of {lines[part]:6}{covered[part] / lines[part]:8.1%}")
    return covered["src"] * 100 < lines["src"] * REQUIRED


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
