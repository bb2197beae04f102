"""Runs every benchmark that the manual quotes, and writes the tables into its performance page.

python bench/report.py [--models FOLDER] [SECTION...]

The page marks each table's place with `<!-- SECTION -->` and `<!-- end -->`. A section is written
when its benchmark has ended well, so a run that is stopped leaves a whole page.
"""

from __future__ import annotations

import argparse
import re
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).parent
PAGE = HERE.parent / "docs" / "reference" / "performance.md"
CHART = HERE / "results" / "speed.png"
RUN = "run.py --folder {models} --rounds 7"
LANGUAGE = "language_models.py --models {models} --rounds 3"
SLOW_OPERATORS = (
    "Tanh* DynamicQuantizeLSTM* QLinearSigmoid* MaxUnpool* Unique* And* Xor* LogSoftmax* MaxPool* "
    "FusedConv*"
)
SECTIONS = {
    "float32": f"{RUN} --peers=openvino",
    "narrow": f"{RUN} --peers= --quick narrow",
    "small-language-model": f"{LANGUAGE} --cases small:4 small:8",
    "large-language-model": f"{LANGUAGE} --cases large:4 --engines relaxc llama.cpp ort",
    "pytorch": "torch_compile.py --rounds 7",
    "training": "training.py",
    "others": f"{RUN} --peers= --quick others",
    "trees": "trees.py",
    "mutators": "mutator.py",
    "operators": f"sweep_operators.py --only-faults --shapes symbolic {SLOW_OPERATORS}",
}


def write_section(name: str, text: str) -> None:
    place = re.compile(rf"(?s)(<!-- {name} -->\n).*?(<!-- end -->)")
    PAGE.write_text(place.sub(lambda m: f"{m[1]}\n{text.strip()}\n\n{m[2]}", PAGE.read_text()))


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--models", type=Path, default=HERE / "models", help="their folder")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"there is no section {', '.join(sorted(unknown))}")
    failed = []
    for name in options.sections or SECTIONS:
        script, *words = shlex.split(SECTIONS[name])
        command = [sys.executable, str(HERE / script)]
        command += [word.format(models=options.models) for word in words]
        start = time.monotonic()
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
        print(f"{done.stdout}\n{name} took {(time.monotonic() - start) / 60:.1f} min", flush=True)
        if done.returncode:
            failed.append(name)
            continue
        write_section(name, done.stdout)
        if name == "float32":
            shutil.copy(CHART, PAGE.parent)
    if failed:
        print(f"failed, and left as they were: {', '.join(failed)}", file=sys.stderr)
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
