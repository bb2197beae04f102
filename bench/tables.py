"""The benchmarks print Markdown, which report.py copies into the manual."""

from __future__ import annotations

from collections.abc import Mapping


class Table:
    """Prints each row as it comes. The keys of the first are the headings."""

    def __init__(self) -> None:
        self.headings: list[str] = []

    def add(self, row: Mapping[str, object]) -> None:
        if not self.headings:
            self.headings = list(row)
            print(f"\n| {' | '.join(row)} |\n{'|---' * len(row)}|")
        print(f"| {' | '.join(str(row.get(name, '')) for name in self.headings)} |", flush=True)
