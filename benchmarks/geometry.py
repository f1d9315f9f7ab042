"""Bundle adjustments and pose graphs against Ceres, which needs Debian's libceres-dev."""

import gzip
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

import conjgrad
from problems import Array, data_folder
from tables import print_header, print_row
from timing import summary

jax.config.update("jax_enable_x64", True)


@dataclass
class Problem:
    """Each residual block is model(a, b, data), for two runs of x that begin at its offsets."""

    model: Callable[..., Any]
    widths: tuple[int, int]
    x0: Array
    offsets: Array
    data: Array
    for_ceres: tuple[Array, Array, Array] | None = None  # if its parameters are others


def _multiply(p: Any, q: Any) -> Any:
    return jnp.r_[
        p[3] * q[:3] + q[3] * p[:3] + jnp.cross(p[:3], q[:3]), p[3] * q[3] - p[:3] @ q[:3]
    ]


def _inverse(q: Any) -> Any:
    return q * jnp.array([-1, -1, -1, 1])


def _rotate(q: Any, v: Any) -> Any:
    return v + 2 * jnp.cross(q[:3], jnp.cross(q[:3], v) + q[3] * v)


def _quaternion(v: Any) -> Any:
    angle = jnp.sqrt(v @ v + 1e-40)
    return jnp.r_[jnp.sin(angle / 2) / angle * v, jnp.cos(angle / 2)]


def projection(camera: Any, point: Any, seen: Any) -> Any:
    P = _rotate(_quaternion(camera[:3]), point) + camera[3:6]
    p = -P[:2] / P[2]
    return camera[6] * (1 + p @ p * (camera[7] + camera[8] * p @ p)) * p - seen


def planar_edge(a: Any, b: Any, data: Any) -> Any:
    (x, y, turn), cos, sin = b - a, jnp.cos(a[2]), jnp.sin(a[2])
    angle = jnp.arctan2(jnp.sin(turn - data[2]), jnp.cos(turn - data[2]))
    return data[3:].reshape(3, 3) @ jnp.array(
        [cos * x + sin * y - data[0], cos * y - sin * x - data[1], angle]
    )


def spatial_edge(a: Any, b: Any, data: Any) -> Any:
    """Each rotation is relative to its first guess, which ends the data."""
    back = _inverse(_multiply(data[-8:-4], _quaternion(a[3:])))
    turn = _multiply(back, _multiply(data[-4:], _quaternion(b[3:])))
    error = jnp.r_[
        _rotate(back, b[:3] - a[:3]) - data[:3], 2 * _multiply(data[3:7], _inverse(turn))[:3]
    ]
    return data[7:43].reshape(6, 6) @ error


def bundle(cameras: int, x0: Array, pairs: Array, seen: Array) -> Problem:
    return Problem(projection, (9, 3), x0, pairs * [9, 3] + [0, 9 * cameras], seen)


def pose_graph(poses: Array, pairs: Array, measured: Array, information: Array) -> Problem:
    roots = np.linalg.cholesky(information).mT.reshape(len(pairs), -1)
    if poses.shape[1] == 3:
        return Problem(planar_edge, (3, 3), poses.ravel(), 3 * pairs, np.c_[measured, roots])
    for array in (poses, measured):
        array[:, 3:] /= np.linalg.norm(array[:, 3:], axis=1, keepdims=True)
    data, x0 = np.c_[measured, roots], np.c_[poses[:, :3], 0 * poses[:, :3]].ravel()
    guesses = poses[pairs, 3:].reshape(-1, 8)
    return Problem(
        spatial_edge, (6, 6), x0, 6 * pairs, np.c_[data, guesses], (poses, 7 * pairs, data)
    )


def read(path: Path) -> Problem:
    text = gzip.decompress(path.read_bytes()).decode()
    if ".g2o" not in path.name:
        numbers = np.array(text.split(), float)
        rows = numbers[3 : 3 + 4 * int(numbers[2])].reshape(-1, 4)
        return bundle(
            int(numbers[0]), numbers[3 + rows.size :], rows[:, :2].astype(int), rows[:, 2:]
        )
    lines = [line.split() for line in text.splitlines() if line]
    poses, edges = (
        np.array([line[1:] for line in lines if line[0].startswith(kind)], float)
        for kind in ("VERTEX", "EDGE")
    )
    size, side = poses.shape[1] - 1, min(poses.shape[1] - 1, 6)
    information, (i, j) = np.zeros((len(edges), side, side)), np.triu_indices(side)
    information[:, i, j] = information[:, j, i] = edges[:, 2 + size :]
    return pose_graph(poses[:, 1:], edges[:, :2].astype(int), edges[:, 2 : 2 + size], information)


def street(cameras: int, points: int) -> Problem:
    """Cameras along a line, each point seen by four that are near it."""
    random = np.random.default_rng(0)
    truth = np.c_[
        0.05 * random.standard_normal((cameras, 3)),
        -np.arange(cameras),
        0.3 * random.standard_normal((cameras, 2)),
        np.full(cameras, 400),
        np.zeros((cameras, 2)),
    ]
    truth[:, 3:6] = jax.vmap(lambda c: _rotate(_quaternion(c[:3]), c[3:6]))(truth)
    cloud = random.uniform([0, -4, -12], [cameras, 4, -6], (points, 3))
    near = (cloud[:, :1] - 5).clip(0, cameras - 10).astype(int) + random.random(
        (points, 10)
    ).argsort()[:, :4]
    pairs = np.c_[near.ravel(), np.repeat(np.arange(points), 4)]
    seen = jax.vmap(projection)(
        truth[pairs[:, 0]], cloud[pairs[:, 1]], random.standard_normal((len(pairs), 2))
    )
    x0 = np.r_[truth.ravel(), (cloud + 0.2 * random.standard_normal(cloud.shape)).ravel()]
    return bundle(cameras, x0, pairs, np.array(seen))


def survey(lanes: int) -> Problem:
    """A path to and fro over a square, with loop closures between its lanes."""
    random, count = np.random.default_rng(0), lanes * lanes
    lane, along = np.divmod(np.arange(count), lanes)
    truth = np.c_[np.where(lane % 2, lanes - 1 - along, along), lane, 3.0 * (lane % 2)]
    closing = np.flatnonzero((random.random(count) < 0.4) & (lane < lanes - 1))
    pairs = np.r_[
        np.c_[0 : count - 1, 1:count], np.c_[closing, closing + 2 * (lanes - along[closing]) - 1]
    ]
    exact = jax.vmap(planar_edge, (0, 0, None))(*truth[pairs.T], np.r_[0, 0, 0, np.eye(3).ravel()])
    measured = exact + [0.05, 0.05, 0.01] * random.standard_normal(exact.shape)
    information = np.tile(np.diag([400.0, 400, 1e4]), (len(pairs), 1, 1))
    return pose_graph(
        truth + [0.5, 0.5, 0.2] * random.standard_normal(truth.shape),
        pairs,
        np.array(measured),
        information,
    )


def problems() -> Iterator[tuple[str, Problem]]:
    folder = data_folder()
    for path in sorted(folder.glob("geometry/*.gz")) if folder else ():
        yield path.name.split(".")[0], read(path)
    yield "street, generated", street(490, 77_760)
    yield "survey, generated", survey(160)


class Fit:
    """Keeps count of the model's own time."""

    def __init__(self, problem: Problem) -> None:
        split, offsets = problem.widths[0], problem.offsets
        places = np.hstack(
            [offsets[:, [k]] + np.arange(width) for k, width in enumerate(problem.widths)]
        )
        order = places.argsort(axis=1)[:, None]

        def block(both: Any, data: Any) -> Any:
            return problem.model(both[:split], both[split:], data)

        values = jax.jit(lambda x, data: jax.vmap(block)(x[places], data))
        slopes = jax.jit(
            lambda x, data: jnp.take_along_axis(
                jax.vmap(jax.jacfwd(block))(x[places], data), order, 2
            )
        )
        data = jnp.asarray(problem.data)
        shape = slopes(problem.x0, data).shape
        indices = np.broadcast_to(np.sort(places)[:, None], shape).ravel().astype("i4")
        starts = np.arange(0, indices.size + 1, shape[2], dtype="i4")
        self._fun = self._timed(lambda x: np.asarray(values(x, data)))
        self._jac = self._timed(
            lambda x: sparse.csr_array(
                (np.asarray(slopes(x, data)).ravel(), indices, starts), (starts.size - 1, x.size)
            )
        )
        self._x0, self.model_seconds = problem.x0, 0.0
        self._fun(problem.x0)
        # A graph's first pose is fixed, and a bundle keeps its gauge freedom.
        fixed = np.arange(problem.x0.size) < (0 if problem.model is projection else split)
        self._bounds = np.where(fixed, problem.x0, -np.inf), np.where(fixed, problem.x0, np.inf)

    def _timed(self, function: Callable[[Array], Any]) -> Callable[[Array], Any]:
        def timed(x: Array) -> Any:
            start = time.perf_counter()
            result = function(x)
            self.model_seconds += time.perf_counter() - start
            return result

        return timed

    def run(self, **options: Any) -> tuple[conjgrad.FitResult, float, float]:
        """The result, the whole time, and that outside the model."""
        self.model_seconds, start = 0, time.perf_counter()
        result = conjgrad.least_squares(
            self._fun, self._x0, jac=self._jac, bounds=self._bounds, **options
        )
        seconds = time.perf_counter() - start
        return result, seconds, seconds - self.model_seconds


def ceres(program: Path, problem: Problem) -> list[tuple[str, list[float]]]:
    arrays = problem.for_ceres or (problem.x0, problem.offsets, problem.data)
    given = b"".join(np.r_[array.size, array.ravel()].astype(float).tobytes() for array in arrays)
    lines = subprocess.check_output([program], input=given).decode().splitlines()
    return [(name, list(map(float, figures))) for name, *figures in map(str.split, lines)]


def main() -> None:
    columns = [
        "Parameters",
        "Cost",
        "Ceres's",
        "To 0.1%",
        "Ceres",
        "Speed-up",
        "To the end",
        "Ceres",
        "With the model",
        "Ceres",
    ]
    print_header("Geometry: seconds, without the model's unless it is named", ["Problem", *columns])
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        program, source = Path(folder, "ceres_fit"), Path(__file__).with_name("ceres_fit.cpp")
        subprocess.run(
            [
                "c++",
                "-std=c++17",
                "-O2",
                "-DNDEBUG",
                "-I/usr/include/eigen3",
                "-w",
                source,
                "-o",
                program,
                "-lceres",
                "-lglog",
            ],
            check=True,
        )
        for name, problem in problems():
            runs, fit = ceres(program, problem), Fit(problem)
            least = min(figures[0] for _, figures in runs)
            cost, whole, own, near = min(
                (figures for _, figures in runs if figures[0] <= 1.001 * least),
                key=lambda figures: figures[3],
            )
            result, our_whole, our_own = fit.run(history=True, maxtime=60)
            steps = np.argmax(result.history.fun <= 1.001 * cost)
            ours = min(fit.run(maxiter=steps)[2] for _ in range(2)) if steps else np.inf
            ratios.append(near / ours)
            costs = (
                f"{result.cost:.6g}" + f" ({result.status})" * (not result.success),
                f"{cost:.6g}",
            )
            times = (
                f"{figure:.3g}"
                for figure in (ours, near, ratios[-1], our_own, own, our_whole, whole)
            )
            print_row([name, f"{problem.x0.size:,}", *costs, *times])
    print(summary(ratios))
