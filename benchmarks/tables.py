"""Prints results as Markdown."""

from collections.abc import Sequence


def print_header(title: str, columns: Sequence[str]) -> None:
    print(f"\n### {title}\n")
    print_row(columns)
    print("|---" + "|--:" * (len(columns) - 1) + "|", flush=True)


def print_row(cells: Sequence[object]) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
