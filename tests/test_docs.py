"""The manual's links lead somewhere, its listings are real, and it leaves out no pass and no option."""

import os
import re
import subprocess

from conftest import BUILD, ROOT

from relaxc import transform

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def prose(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text())


def text_of(patterns):
    return "".join(path.read_text() for pattern in patterns for path in ROOT.glob(pattern))


def anchors(page):
    """Of the headings, as GitHub makes them."""
    headings = re.findall(r"(?m)^#+ (.*)$", prose(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in PAGES:
        text = re.sub(r"`[^`]*`", "", prose(page))
        for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", text):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken


def test_every_page_that_the_source_names_exists():
    patterns = ("src/**/*.[ch]", "include/**/*.h", "python/**/*.py", "tests/**/*.py", "Makefile")
    named = set(re.findall(r"\bdocs/[\w/-]+\.md", text_of(patterns)))
    assert named and not [name for name in named if not (ROOT / name).exists()]


def test_every_pass_has_a_row():
    rows = re.findall(r"(?m)^\| (.*?) \|", prose(ROOT / "docs/reference/passes.md"))
    assert set(re.findall(r"`([A-Z]\w+)", " ".join(rows))) == set(transform.PASSES)


def test_every_option_is_described(cli):
    commands = re.findall(r"(?m)^  (?!relaxc)(\w+) ", cli("--help").stdout)
    helps = "".join(cli(command, "--help").stdout for command in commands)
    options = set(re.findall(r"(?m)^  (?:-\w, )?(--[\w-]+)", helps))
    described = set(re.findall(r"--[\w-]+", (ROOT / "docs/reference/cli.md").read_text()))
    assert "--target" in options and not options - described


def unnumbered(text):
    """The numbers in the names of generated variables change with any new one."""
    return re.sub(r"\bv\d+_", "v_", text)


def test_the_matmul_is_shown_with_real_output(tmp_path):
    page = (ROOT / "docs/internals/matmul.md").read_text()
    (tmp_path / "dense.py").write_text(re.findall(r"(?s)```python\n(.*?)```", page)[0])
    listings = re.findall(r"(?s)```console\n\$ (.*?)\n(.*?)```", page)
    assert listings
    env = {**os.environ, "PATH": f"{BUILD}:{os.environ['PATH']}"}
    for command, shown in listings:
        rest = subprocess.check_output(command, shell=True, cwd=tmp_path, env=env, text=True)
        rest = unnumbered(rest)
        for piece in filter(None, map(str.strip, re.split(r"\.\.\.|\n", unnumbered(shown)))):
            _, found, rest = rest.partition(piece)
            assert found, piece


def test_the_rows_to_copy_are_in_the_source():
    patterns = ("src/**/*.[ch]", "src/**/*.py", "python/**/*.py", "tests/support/*.py")
    source = " ".join(text_of(patterns).replace("\\\n", "").split())
    rows = re.findall(r"(?s)```\w+\n(.*?)```", (ROOT / "docs/internals/extending.md").read_text())
    assert rows and not [row for row in rows if " ".join(row.split()) not in source]
