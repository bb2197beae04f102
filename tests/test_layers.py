"""Folders depend one way."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# What each folder of src/ may include, besides all that those may.
USES = {
    "runtime": [],
    "base": [],
    "syntax": ["base"],
    "ir": ["syntax"],
    "formats": ["base"],
    "target": ["ir"],
    "analysis": ["ir"],
    "ops": ["ir"],
    "script": ["ops", "formats"],
    "import": ["ops", "formats"],
    "interp": ["ops", "runtime"],
    "schedule": ["analysis", "target"],
    "passes": ["interp", "schedule"],
    "emit": ["analysis", "target", "formats"],
    "driver": ["import", "script", "passes", "emit"],
    "api": ["driver"],
    "cli": [],
}
# The model API, and the arithmetic on which the compiler and generated code must agree.
COMMON = {"relaxc/model.h", "runtime/numeric.h"}


def reach(folder):
    return {folder}.union(*map(reach, USES[folder]))


def includes(path):
    return re.findall(r'^#include "(.*)"', path.read_text(), re.MULTILINE)


def test_folders_depend_one_way():
    wrong = []
    for path in (ROOT / "src").rglob("*.[ch]"):
        folder = path.relative_to(ROOT / "src").parts[0]
        allowed = reach(folder) | ({"relaxc"} if folder != "runtime" else set())
        for name in set(includes(path)) - COMMON:
            if "/" in name and name.split("/")[0] not in allowed:
                wrong.append(f"{path.relative_to(ROOT)} includes {name}")
    assert not wrong


def test_front_ends_see_only_the_public_headers():
    for path in [*ROOT.glob("src/cli/**/*.[ch]"), *ROOT.glob("python/**/*.[ch]")]:
        assert all(name.startswith("relaxc/") or "/" not in name for name in includes(path)), path
