"""The version of the training state that estimators and optimisers store."""

from collections.abc import Mapping
from typing import Any

FORMAT = 1


def check_format(stored: Mapping[str, Any]) -> None:
    if stored.get("format", FORMAT) > FORMAT:
        raise ValueError(f"this was stored in format {stored['format']}, by a newer conjgrad")
