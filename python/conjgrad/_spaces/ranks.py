"""Keeps the ranks of an MPI run in step, from the checks of its arguments to its end."""

import functools
import math
import os
import socket
import sys
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from conjgrad._base.arguments import Array
from conjgrad._base.bounds import Box
from conjgrad._base.extension import KERNELS, core
from conjgrad._base.returns import as_pair, as_value, as_vector
from conjgrad._base.threads import thread_count

type Observer = Callable[..., bool]


@dataclass(frozen=True)
class Summed:
    """What `conjgrad.mpi.summed` returns."""

    fun: Callable[..., Any]
    comm: Any
    weight: float

    def __call__(self, x: Any, *args: object) -> tuple[float, Array]:
        """The summed value and gradient. Every rank must call it."""
        with Ranks(self.comm, self) as ranks:
            value, gradient = as_pair(self.fun(x, *args))
            share = self.weight * np.append(
                as_vector(gradient, "the gradient", np.shape(x), float), as_value(value)
            )
            ranks.group.any(False)
            ranks.add_up(share)
        return float(share[-1]), share[:-1].reshape(np.shape(x))


def join(comm: Any, fun: object = None) -> Alone:
    if isinstance(fun, Summed):
        if comm is not None:
            raise ValueError("a summed objective has its own communicator, so comm must be None")
        return Ranks(fun.comm, fun)
    return Alone() if comm is None else Ranks(comm, None)


def check_communicator(comm: object) -> None:
    MPI = sys.modules.get("mpi4py.MPI")
    if MPI is None or not isinstance(comm, MPI.Intracomm) or comm == MPI.COMM_NULL:
        raise TypeError(f"comm must be an mpi4py communicator, not {comm!r}")


class Alone:
    """One process, which has nobody to agree with."""

    together = sliced = False

    def __enter__(self) -> Any:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        pass

    def share_of(self, fun: Any, jac: Any) -> tuple[Any, Any]:
        """The function and gradient that this process evaluates."""
        return fun, jac

    def agree(self, x: Any, settings: object, box: Box | None = None, *, watched: bool) -> int:
        """Checks that all mean the same run, and returns the number of variables."""
        return math.prod(x.shape)

    def common_box(self, box: Box | None) -> Box | None:
        return box

    def placement(self, threads: object, device: object) -> dict[str, Any]:
        return {"threads": thread_count(threads), "device": device}

    def observer(self, local: Observer | None) -> Observer | None:
        return local


@functools.cache
def _merge() -> Any:
    return sys.modules["mpi4py.MPI"].Op.Create(core.merge_slots, commute=True)


class Ranks(Alone):
    """An exception on any rank, anywhere within the `with`, leaves it on all of them."""

    together = True

    def __init__(self, comm: Any, summed: Summed | None) -> None:
        check_communicator(comm)
        self._in_place = sys.modules["mpi4py.MPI"].IN_PLACE
        self._comm = comm.Dup()  # so that no message of the caller's can be taken for one of these
        self._summed, self.sliced = summed, summed is None
        self.rank, self.size = int(comm.rank), int(comm.size)
        # Not a Python function, within which Ctrl-C could land on one rank only.
        self.group = core.Communicator(
            functools.partial(self._comm.Allreduce, self._in_place, op=_merge())
        )

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            if error is None:
                self.group.any(False)  # another rank may have failed since the last reduction
        except BaseException as late:
            self._share(late)
            raise
        else:
            if error is not None:
                self._share(error)
        finally:
            self._comm.Free()

    def _share(self, error: BaseException) -> None:
        """Raises, if this rank has only heard of another's error."""
        self.group.fail()
        own = not isinstance(error, core.RankFailed)
        causes = self._comm.allgather(repr(error) if own else None)
        if not own:
            rank = next(rank for rank, cause in enumerate(causes) if cause)
            raise RuntimeError(f"rank {rank} raised {causes[rank]}") from None

    def share_of(self, fun: Any, jac: Any) -> tuple[Any, Any]:
        if self._summed is None:
            return (self._joined(fun, jac), True) if callable(fun) and callable(jac) else (fun, jac)
        if callable(jac):
            raise ValueError("a summed objective returns its own gradient, so it takes no jac")
        return self._summed.fun, True

    def _joined(self, fun: Callable[..., Any], jac: Callable[..., Any]) -> Callable[..., Any]:
        """`jac` may communicate, so either all ranks call it or none does."""

        def both(x: Array, *args: object) -> tuple[float, Any]:
            value = as_value(fun(x.copy(), *args))
            outside = self.group.any(not math.isfinite(value))
            return value, np.zeros_like(x) if outside else jac(x, *args)

        return both

    def agree(self, x: Any, settings: object, box: Box | None = None, *, watched: bool) -> int:
        self.group.any(False)
        # Unless the vectors are sliced, each rank repeats the same steps, to the same bits.
        repeated = () if self.sliced else (x.shape, KERNELS, *map(_checksum, (x, *(box or ()))))
        cores = socket.gethostname(), os.sched_getaffinity(0) if sys.platform == "linux" else None
        everyone = self._comm.allgather(
            (x.size, (settings, x.dtype), repeated, watched, box is not None, cores)
        )
        sizes, all_settings, all_repeated, watchers, boxes, all_cores = zip(*everyone, strict=True)
        if any(other != all_settings[0] for other in all_settings):
            raise ValueError("all ranks must have the same method, tolerances, limits and dtype")
        if any(other != all_repeated[0] for other in all_repeated):
            raise ValueError("all ranks of a sum must have the same x0, bounds and instruction set")
        self._watched, self._boxed = any(watchers), any(boxes)
        self._neighbours = all_cores.count(cores)
        self.group.whole_size = sum(sizes) if self.sliced else x.size
        self.group.offset = sum(sizes[: self._comm.rank])
        if self.group.whole_size == 0:
            raise ValueError("every rank's slice is empty")
        return int(self.group.whole_size)

    # Each of these collectives first hears of any rank's failure, since that one would not join it.

    def gather(self, value: Any) -> Any:
        self.group.any(False)
        return self._comm.allgather(value)

    def exchange(self, values: list[Any]) -> Any:
        self.group.any(False)
        return self._comm.alltoall(values)

    def transfer(self, outgoing: dict[Any, Array], incoming: dict[Any, Array]) -> None:
        """By rank. It fills the incoming arrays."""
        self.group.any(False)
        requests = [self._comm.Irecv(array, int(rank)) for rank, array in incoming.items()]
        requests += [self._comm.Isend(array, int(rank)) for rank, array in outgoing.items()]
        sys.modules["mpi4py.MPI"].Request.Waitall(requests)

    def join(self, part: Array, bounds: Array) -> Array:
        self.group.any(False)
        whole = np.empty(bounds[-1], part.dtype)
        self._comm.Allgatherv(part, (whole, np.diff(bounds)))
        return whole

    def common_box(self, box: Box | None) -> Box | None:
        return box or ((-math.inf, math.inf) if self._boxed else None)

    @property
    def add_up(self) -> Callable[[Array], object]:
        return functools.partial(self._comm.Allreduce, self._in_place)

    def placement(self, threads: object, device: object) -> dict[str, Any]:
        workers = max(thread_count(threads) // (1 if threads else self._neighbours), 1)
        summed = {"add_up": self.add_up, "weight": self._summed.weight} if self._summed else {}
        return {"threads": workers, "comm": self.group, **summed}

    def observer(self, local: Observer | None) -> Observer | None:
        if not self._watched:
            return None
        return lambda *step: not self.group.any(local is not None and not local(*step))


def _checksum(values: Array | float) -> int:
    return zlib.crc32(np.ascontiguousarray(values).data)
