"""The kinds of A that a solve takes, each with its preconditioner and the vectors that suit it."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from conjgrad._base.arguments import (
    Array,
    choice,
    finite,
    numeric_array,
    plain_array,
    working_dtype,
)
from conjgrad._base.extension import core
from conjgrad._base.sparse import is_sparse
from conjgrad._linear.dirichlet import DirichletRows
from conjgrad._linear.matrices import CheckedMatrix, UnsuitableMatrixError, check_square
from conjgrad._linear.preconditioners import Multigrid, real_modes
from conjgrad._spaces.device import (
    DeviceSpace,
    is_foreign,
    namespace,
    product,
    to_device,
    working_array,
)


def as_system(A: Any, preconditioner: Any, *, sliced: bool = False) -> System:
    if not is_sparse(A) and (callable(A) or hasattr(A, "matvec")):
        return System(A, preconditioner, sliced=sliced)
    if sliced:
        raise ValueError(
            "with comm, A must be this rank's sparse rows, or an operator on its slice"
        )
    if is_foreign(A):
        return DeviceMatrix(A, preconditioner)
    return HostMatrix(A if is_sparse(A) else numeric_array(A, "A"), preconditioner)


class System:
    """An operator, known only by its products."""

    dtype: Any
    _OFFERED: tuple[str, ...] = ("auto",)
    _WHY_NOT = "needs A's entries, but A is an operator"

    def __init__(self, A: Any, preconditioner: Any, *, sliced: bool = False) -> None:
        self._A, self._sliced = A, sliced
        self.dtype = getattr(A, "dtype", None)
        self.size: int | None = None
        self.dirichlet: DirichletRows | None = None
        if hasattr(A, "shape"):
            check_square(tuple(A.shape), "A", may_be_empty=sliced)
            self.size = A.shape[0]
        self._near_null: Any = None
        self.preconditioner = self._read_preconditioner(preconditioner)

    def keep_a_copy(self) -> None:
        """Makes it independent of the caller's matrix."""

    def succeed(self, earlier: System) -> None:
        """Takes over what can be kept from the system before an update."""

    def matrix(self) -> Any:
        return self._A

    def precondition(self, r: Any) -> Any:
        return self.preconditioner(r) if callable(self.preconditioner) else r * 1

    def prepare(self, b: Any, threads: int | None, *, exposed: bool) -> None:
        """Checks the matrix for vectors like b. `exposed` says that user code runs meanwhile."""

    def for_core(self, b: Any) -> tuple[Any, Any]:
        return getattr(self._A, "matvec", self._A), self._own_preconditioner()

    def name_of(self, used: str) -> str | None:
        """Of the preconditioner, for the result, given the core's name for it."""
        return "user" if callable(self.preconditioner) else used or None

    def bad_diagonal(self, b: Any) -> int:
        return -1

    def _own_preconditioner(self) -> Callable[[Array], Any] | None:
        return self.preconditioner if callable(self.preconditioner) else None

    def vectors(self, b: Any, x0: Any) -> tuple[Any, Any]:
        """b and x0, checked and in the working dtype."""
        foreign = self._on_device(b)
        rhs = working_array(b, "b") if foreign else self._numbers(b, "b")
        if self.size is not None and (rhs.ndim not in (1, 2) or rhs.shape[0] != self.size):
            n = self.size
            raise ValueError(f"b must have shape ({n},) or ({n}, k), not {tuple(rhs.shape)}")
        start = None
        if x0 is not None:
            start = working_array(x0, "x0", like=rhs) if foreign else self._numbers(x0, "x0")
        if start is not None and start.shape != rhs.shape:
            raise ValueError(
                f"x0 has shape {tuple(start.shape)}, but b has shape {tuple(rhs.shape)}"
            )
        if foreign:
            return rhs, start
        dtype = working_dtype(
            rhs.dtype if self.dtype is None else np.promote_types(self.dtype, rhs.dtype)
        )
        # A guess does not set the precision, but a complex one cannot be held in a real x.
        if start is not None and start.dtype.kind == "c":
            dtype = np.promote_types(dtype, np.complex64)
        if start is not None and start.dtype != dtype:
            with np.errstate(over="ignore"):
                start = finite(start.astype(dtype), f"x0 in {dtype}", may_be_empty=True)
        return plain_array(rhs, dtype), None if start is None else plain_array(start, dtype)

    def _on_device(self, b: object) -> bool:
        if is_foreign(b) and self._sliced:
            raise ValueError("comm is not offered with PyTorch or CuPy arrays")
        return is_foreign(b) and not type(self._A).__module__.startswith("scipy.")

    def _numbers(self, value: Any, name: str) -> Array:
        array = numeric_array(value.toarray() if is_sparse(value) else value, name)
        return finite(array, name, may_be_empty=self._sliced)

    def _read_preconditioner(self, given: Any) -> str | Callable[[Array], Any] | None:
        if isinstance(given, Multigrid):
            self._near_null, given = given.near_null, "amg"
            if self._near_null is not None and self.size not in (None, len(self._near_null)):
                raise ValueError(
                    f"near_null has {len(self._near_null)} rows, but A has {self.size}"
                )
        if given is None or isinstance(given, str):
            name = None if given is None else choice(given, "preconditioner", core.PRECONDITIONERS)
            if name and name not in self._OFFERED:
                raise ValueError(f"preconditioner={name!r} {self._WHY_NOT}")
            return name
        entries = is_sparse(given) or (is_foreign(given) and not callable(given))
        array_like = isinstance(given, list) or hasattr(given, "__array__")
        if array_like and not entries and not hasattr(given, "matvec"):
            given, entries = numeric_array(given, "preconditioner"), True
        if hasattr(given, "shape"):
            check_square(tuple(given.shape), "preconditioner", may_be_empty=self._sliced)
            if self.size not in (None, given.shape[0]):
                raise ValueError(
                    f"preconditioner has shape {given.shape}, but A has {self.size} rows"
                )
        if entries:
            return lambda r: given @ r
        apply: Callable[[Array], Any] = getattr(given, "matvec", given)
        if not callable(apply):
            raise TypeError(
                f"preconditioner must be one of {core.PRECONDITIONERS}, None, or an operator or "
                f"callable that applies its inverse, not {type(given).__name__}"
            )
        return apply


class HostMatrix(System):
    """A NumPy array or a SciPy sparse matrix, which the core multiplies itself."""

    _OFFERED = tuple(core.PRECONDITIONERS)

    def __init__(self, A: Any, preconditioner: Any) -> None:
        super().__init__(A, preconditioner)
        self._checked: dict[np.dtype[Any], CheckedMatrix] = {}
        self._choices: dict[np.dtype[Any], Any] = {}

    def keep_a_copy(self) -> None:
        self._check(working_dtype(self._A.dtype), None, private=True)

    def prepare(self, b: Array, threads: int | None, *, exposed: bool) -> None:
        self._check(b.dtype, threads, private=exposed and is_sparse(self._A))

    def for_core(self, b: Array) -> tuple[Any, Any]:
        return self._checked[b.dtype].core, self._choices[b.dtype]

    def succeed(self, earlier: System) -> None:
        for dtype, old in earlier._checked.items() if isinstance(earlier, HostMatrix) else ():
            if np.can_cast(self.dtype, dtype):
                self._check(dtype, None, private=False)
                self._checked[dtype].succeed(old)

    def matrix(self) -> Any:
        first = next(iter(self._checked.values()))
        return self.dirichlet.matrix if self.dirichlet else first.as_matrix()

    def precondition(self, r: Any) -> Any:
        if not isinstance(self.preconditioner, str):
            return super().precondition(r)
        vector, _ = self.vectors(r, None)
        self._check(vector.dtype, None, private=False)
        matrix, choice = self.for_core(vector)
        return matrix.precondition(choice, vector, core.default_threads())

    def bad_diagonal(self, b: Array) -> int:
        return self._checked[b.dtype].bad_diagonal

    def _on_device(self, b: object) -> bool:
        return False

    def _check(self, dtype: np.dtype[Any], threads: int | None, *, private: bool) -> None:
        if dtype in self._checked:
            return
        sparse = self.preconditioner == "ic"
        if self._checked:
            checked = next(iter(self._checked.values())).promoted(dtype, sparse=sparse)
        else:
            try:
                checked = CheckedMatrix(self._A, dtype, threads, private=private, sparse=sparse)
            except UnsuitableMatrixError as refusal:
                with np.errstate(all="ignore"):
                    rows = DirichletRows(self._A, dtype)
                try:
                    checked = CheckedMatrix(
                        rows.reduced, dtype, threads, private=False, sparse=sparse
                    )
                except UnsuitableMatrixError as remaining:
                    # The reduction spreads NaN, but leaves any other asymmetry as it was.
                    finite = np.isfinite(abs(rows.reduced).max())
                    raise (remaining if finite else refusal) from None
                self.dirichlet = rows
        self._checked[dtype], self._A = checked, None
        modes = self._near_null
        self._choices[dtype] = self.preconditioner if modes is None else real_modes(modes, dtype)


class DeviceMatrix(System):
    """A dense or sparse matrix of PyTorch's or CuPy's, which that library multiplies."""

    _OFFERED = ("auto", "jacobi")
    _WHY_NOT = "is not offered with PyTorch or CuPy arrays"

    def __init__(self, A: Any, preconditioner: Any) -> None:
        # Other sparse formats are converted for every product.
        if hasattr(A, "detach"):
            A = A.detach().to_sparse_csr() if A.is_sparse else A.detach()
        super().__init__(A.tocsr() if hasattr(A, "tocsr") else A, preconditioner)
        diagonal = working_array(self._diagonal(), "A")
        self._xp, self._device, self.dtype = namespace(diagonal), diagonal.device, diagonal.dtype
        self._promoted: dict[Any, Any] = {}
        _check_symmetry(self._in(self.dtype), DeviceSpace(diagonal))

        # Relative to the middle of its range. A bad entry is left for the steps to diagnose.
        sizes = self._xp.abs(diagonal)
        sizes = self._xp.where(sizes > 0, sizes, self._xp.max(sizes))
        least, most = float(self._xp.min(sizes)), float(self._xp.max(sizes))
        wanted = self.preconditioner and not callable(self.preconditioner)
        self._jacobi = least**0.5 * most**0.5 / sizes if wanted and least < most else None

    def keep_a_copy(self) -> None:
        self._A, self._promoted = self._A * 1, {}

    def vectors(self, b: Any, x0: Any) -> tuple[Any, Any]:
        xp = self._xp
        given = b if is_foreign(b) else to_device(self._numbers(b, "b"), xp, self._device)
        b = working_array(given, "b")
        return super().vectors(xp.astype(b, xp.result_type(self.dtype, b.dtype), copy=False), x0)

    def for_core(self, b: Any) -> tuple[Any, Any]:
        multiply = functools.partial(product, self._in(b.dtype))
        return multiply, self._own_preconditioner() if self._jacobi is None else self._jacobi

    def precondition(self, r: Any) -> Any:
        return super().precondition(r) if self._jacobi is None else self._jacobi * r

    def name_of(self, used: str) -> str | None:
        return super().name_of("jacobi" if self.preconditioner else "")

    def _in(self, dtype: Any) -> Any:
        A = self._A
        if dtype != A.dtype and dtype not in self._promoted:
            self._promoted[dtype] = (
                A.astype(dtype) if hasattr(A, "astype") else self._xp.astype(A, dtype)
            )
        return self._promoted.get(dtype, A)

    def _diagonal(self) -> Any:
        A = self._A
        if "sparse" not in str(getattr(A, "layout", "")):
            return A.diagonal() if hasattr(A, "diagonal") else namespace(A).linalg.diagonal(A)
        entries = A.to_sparse_coo().coalesce()  # PyTorch's sparse tensors have no `diagonal`
        (rows, columns), values = entries.indices(), entries.values()
        return values.new_zeros(self.size).index_put_(
            (rows[rows == columns],), values[rows == columns]
        )


def _check_symmetry(A: Any, space: DeviceSpace) -> None:
    """By u·Av against Au·v, which takes two products and no transpose."""
    xp, u, v = space.xp, space.random_factors(0), space.random_factors(1)
    Au, Av = product(A, u), product(A, v)
    difference = float(
        xp.abs(xp.sum(u * Av - xp.conj(Au) * v if space.complex else u * Av - Au * v))
    )
    typical = float(xp.max(xp.abs(Av))) * space.size**0.5
    if not np.isfinite(difference):
        raise ValueError("A must be finite")
    if difference > 10 * space.epsilon**0.5 * typical:
        raise ValueError("A is not symmetric. If only one triangle is stored, add the other.")
