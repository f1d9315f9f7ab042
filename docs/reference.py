"""Writes reference.md from the docstrings: python docs/reference.py"""

import inspect
import re
import sys
from collections.abc import Iterator
from enum import Enum
from importlib import import_module
from pathlib import Path
from typing import Any

MODULES = (
    "conjgrad",
    *(f"conjgrad.{name}" for name in ("scipy", "sklearn", "torch", "mpi", "plot")),
)
PAGE = Path(__file__).with_suffix(".md")


def signature(member: Any) -> str:
    if (
        isinstance(member, property)
        or not callable(member)
        or (isinstance(member, type) and issubclass(member, Enum | dict))
    ):
        return ""
    parameters = inspect.signature(member).parameters.values()
    plain = (
        p.replace(annotation=p.empty) for p in parameters if p.name != "self" and p.name[0] != "_"
    )
    return str(inspect.Signature(list(plain)))


def as_markdown(docstring: str) -> str:
    text, *table = re.split(r"\n+Parameters\n-+\n", docstring.replace("``", "`"))
    for rows in table:
        rows = re.sub(r"^(\S.*)\n    ", r"- `\1`: ", rows, flags=re.MULTILINE)
        text += "\n\n" + rows.replace("\n    ", " ")
    return text


def sections(name: str, value: Any) -> Iterator[str]:
    yield f"### `{name}`"
    if arguments := signature(value):
        yield f"`{name}{arguments}`"
    yield as_markdown(inspect.getdoc(value) or "")
    for key, member in vars(value).items() if isinstance(value, type) else ():
        described = (
            inspect.isfunction(member)
            or inspect.isdatadescriptor(member)
            or hasattr(member, "func")
        )
        inherited = any(
            key in vars(base)
            for base in value.__mro__[1:]
            if base.__name__ in dir(sys.modules[value.__module__])
        )
        if key[0] != "_" and described and member.__doc__ and not inherited:
            yield f"`.{key}{signature(member)}`: {as_markdown(inspect.cleandoc(member.__doc__))}"


def page() -> str:
    parts = [
        "# Reference",
        "Every public name, from its docstring. `python docs/reference.py` writes this page.",
    ]
    for module in map(import_module, MODULES):
        parts.append(f"## `{module.__name__}`")
        for name in module.__all__:
            parts += sections(name, getattr(module, name))
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
