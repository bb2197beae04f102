"""Folders depend one way, and only os/ knows the system."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# What each folder of src/ may include, besides all that those may.
USES = {
    "os": [],
    "runtime": ["os"],
    "base": ["os"],
    "syntax": ["base"],
    "ir": ["syntax"],
    "formats": ["base"],
    "target": ["ir", "runtime"],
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
    "cli": ["os"],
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
        allowed = reach(folder) | ({"relaxc"} if folder not in ("os", "runtime") else set())
        for name in set(includes(path)) - COMMON:
            if "/" in name and name.split("/")[0] not in allowed:
                wrong.append(f"{path.relative_to(ROOT)} includes {name}")
    assert not wrong


def test_front_ends_see_only_the_public_headers():
    for pattern, folders in [
        ("src/cli/**/*.[ch]", ("relaxc/", "os/")),
        ("python/**/*.[ch]", "relaxc/"),
    ]:
        for path in ROOT.glob(pattern):
            assert all(name.startswith(folders) or "/" not in name for name in includes(path)), path


def test_what_models_carry_includes_nothing_else():
    for path in ROOT.glob("src/**/runtime/*.[ch]"):
        for name in includes(path):
            assert name.startswith(("runtime/", "os/runtime/", "relaxc/model.h")), path


# Without locale.h, threads.h and time.h: what we need of those is POSIX's addition to them.
ISO_HEADERS = """assert complex ctype errno fenv float inttypes iso646 limits math setjmp signal
    stdalign stdarg stdatomic stdbool stddef stdint stdio stdlib stdnoreturn string tgmath uchar
    wchar wctype""".split()
OTHER_HEADERS = {
    "getopt": "the command's options are defined as getopt_long's",
    "Python": "the binding",
    "cpuid": "comes with the C compiler, for any system",
    "immintrin": "likewise",
    "arm_neon": "likewise",
    "sanitizer/asan_interface": "likewise",
}
# What needs no header of its own: system paths, and the spellings of ELF and GNU's linker.
SYSTEM_SPELLINGS = re.compile(
    r'"/(proc|sys|dev|tmp)\b|\bpthread_|\(\((alias|visibility|section|weak)\b|\.incbin'
    r'|\.pushsection|-Wl,|-fPIC|177ELF|\.so(\.\d+)?[ "]'
)


def code_outside_os():
    for path in [*ROOT.glob("src/**/*.[ch]"), *ROOT.glob("python/**/*.[ch]")]:
        if not path.is_relative_to(ROOT / "src/os"):
            yield path.relative_to(ROOT), re.sub(r"(^|\s)// .*", "", path.read_text())


def test_only_os_includes_system_headers():
    wrong = [
        f"{path} includes {name}.h"
        for path, code in code_outside_os()
        for name in re.findall(r"#\s*include <(.*?)\.h>", code)
        if name not in ISO_HEADERS and name not in OTHER_HEADERS
    ]
    assert not wrong


def test_only_os_spells_what_the_system_decides():
    wrong = [
        f"{path}: {line.strip()}"
        for path, code in code_outside_os()
        for line in code.splitlines()
        if SYSTEM_SPELLINGS.search(line) and "-o model.so" not in line  # an example in a message
    ]
    assert not wrong


def test_long_formulas_name_their_arguments():
    numbered = [
        f"{path.relative_to(ROOT)}:{number}"
        for path in (ROOT / "src").rglob("*.[ch]")
        for number, line in enumerate(path.read_text().splitlines(), 1)
        if re.search(r"\$([3-9]|\d\d)", line)
    ]
    assert not numbered
