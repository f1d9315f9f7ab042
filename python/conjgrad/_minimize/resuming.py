"""`checkpoint` and `resume`: a run's state in its result, and in a file of plain arrays."""

import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast
lazy import tempfile

import numpy as np
lazy import array_api_compat

from conjgrad._base.checkpoints import FORMAT, check_format, migrated
from conjgrad._base.extension import core
from conjgrad._base.results import Result
from conjgrad._base.trees import Tree
from conjgrad._spaces.device import is_foreign, namespace

type FilePath = str | os.PathLike[str]

SECONDS_BETWEEN_WRITES = 60.0

_HEADER = frozendict(
    format=int, method=str, dtype=str, shape=list, names=str, version=int, seed=int
)
_PARTS = ("state", "exact")


class Run:
    """Starts or resumes a minimiser, and keeps its checkpoints."""

    def __init__(
        self,
        checkpoint: bool | FilePath | None,
        resume: Result | FilePath | None,
        tree: Tree | None,
    ) -> None:
        flag = checkpoint is None or isinstance(checkpoint, bool | np.bool_)
        if not flag and not isinstance(checkpoint, str | os.PathLike):
            raise TypeError(f"checkpoint must be True, a path or None, not {checkpoint!r}")
        self.path = None if flag else Path(cast(FilePath, checkpoint))
        if self.path and not self.path.parent.is_dir():
            raise FileNotFoundError(
                f"the checkpoint's folder {str(self.path.parent)!r} does not exist"
            )
        self._kept, self._stored = bool(checkpoint) or self.path is not None, _stored_in(resume)
        # For the core. Batches keep the order that they had.
        self.options: dict[str, Any] = {"resumable": self._kept or self._stored is not None}
        self._names = str(tree) if tree and self.options["resumable"] else ""
        if self._stored:
            if (earlier := self._stored["names"]) != self._names:
                raise ValueError(
                    f"the run to resume had {earlier or 'an array'} for x0, in that order, "
                    f"not {self._names or 'an array'}"
                )
            self.options["seed"] = self._stored["seed"]

    def finish(self, minimizer: core.Minimizer, settings: dict[str, Any], x: Any) -> dict[str, Any]:
        """The core's outcome, with a checkpoint if one was asked for. `x` is None on the host."""
        minimizer.resume(_placed(self._stored, x)) if self._stored else minimizer.start()
        if not self._kept:
            return minimizer.finish(minimizer.run(settings))

        def state() -> dict[str, Any]:
            header = {"format": FORMAT, "names": self._names, "seed": settings.get("seed") or 0}
            return header | minimizer.checkpoint()

        observer, due = settings["observer"], 0.0

        def observe(*progress: Any) -> bool:
            nonlocal due
            if self.path and time.monotonic() >= due:
                write(self.path, state())
                due = time.monotonic() + SECONDS_BETWEEN_WRITES
            return observer(*progress) if observer else True

        saved = None
        try:
            status = minimizer.run({**settings, "observer": observe} if self.path else settings)
            # Before `finish`, which moves to an evaluated point.
            saved = state()
            outcome = minimizer.finish(status)
            saved["state"] |= {
                "evaluations": [float(outcome["nfev"])],
                "gradients": [float(outcome["njev"])],
            }
            return outcome | {"checkpoint": saved}
        finally:
            if self.path:
                write(self.path, saved or state())


def write(path: Path, stored: Mapping[str, Any]) -> None:
    """A process that dies here leaves the earlier file whole."""
    arrays: dict[str, Any] = {name: np.array(stored[name]) for name in _HEADER}
    for part in _PARTS:
        for name, value in stored[part].items():
            if isinstance(value, bytes | list):
                arrays[f"{part}/numbers/{name}"] = (
                    np.frombuffer(value) if isinstance(value, bytes) else np.array(value)
                )
            else:
                on_host = array_api_compat.to_device(value, "cpu") if is_foreign(value) else value
                arrays[f"{part}/vectors/{name}"] = np.asarray(on_host)

    with tempfile.TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent) as folder:
        with open(draft := Path(folder, path.name), "wb") as file:
            np.savez(file, allow_pickle=False, **arrays)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)


def read(path: FilePath) -> dict[str, Any]:
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file) as arrays:
                stored = {name: kind(arrays[name].tolist()) for name, kind in _HEADER.items()}
                stored |= {part: {} for part in _PARTS}
                for key in arrays.keys() - _HEADER.keys():
                    part, kind, name = key.split("/")
                    stored[part][name] = (
                        arrays[key] if kind == "vectors" else arrays[key].astype(float).tobytes()
                    )
        except MemoryError:
            raise
        except Exception as error:  # damage surfaces from zipfile, zlib, tokenize and NumPy alike
            raise ValueError(f"{os.fspath(path)!r} is not a whole checkpoint: {error}") from None
    return stored


def _stored_in(resume: object) -> dict[str, Any] | None:
    if resume is None:
        return None
    if not isinstance(resume, Result | str | os.PathLike):
        raise TypeError(f"resume must be a result or a path, not {type(resume).__name__}")
    stored = resume.checkpoint if isinstance(resume, Result) else read(resume)
    if stored is None:
        raise ValueError("resume needs a result from a run with checkpoint=True")
    check_format(stored)
    return migrated(stored)


def _placed(stored: dict[str, Any], x: Any) -> dict[str, Any]:
    def place(value: Any) -> Any:
        if isinstance(value, bytes | list) or x is None:
            return value
        return namespace(x).asarray(value, device=array_api_compat.device(x))

    return stored | {
        part: {name: place(value) for name, value in stored[part].items()} for part in _PARTS
    }
