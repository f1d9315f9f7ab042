"""Symmetric positive definite matrices: generated ones, and public ones from CONJGRAD_DATA."""

from collections.abc import Callable
from functools import cache, partial, reduce
from itertools import product

import numpy as np
import scipy.io
from scipy import sparse
from scipy.ndimage import gaussian_filter
from scipy.spatial import Delaunay, KDTree

from problems import Array, data_folder

Matrix = sparse.csr_array


def tidy(A: sparse.sparray) -> Matrix:
    A = sparse.csr_array(A)
    A.sum_duplicates()
    return sparse.csr_array((A.data, A.indices.astype("i4"), A.indptr.astype("i4")), A.shape)


def diffusion(side: int, dimensions: int, contrast: float) -> Matrix:
    """Finite differences, with a smooth conductivity whose logarithm has this spread."""
    noise = gaussian_filter(np.random.default_rng(0).standard_normal([side + 1] * dimensions), 4)
    conductivity = np.exp(contrast * noise / noise.std())
    difference = sparse.diags_array([1.0, -1.0], offsets=[0, -1], shape=(side + 1, side))
    A = sparse.csr_array((side**dimensions,) * 2)
    for axis in range(dimensions):
        factors = [difference if a == axis else sparse.eye_array(side) for a in range(dimensions)]
        gradient = reduce(partial(sparse.kron, format="csr"), factors)
        faces = conductivity[tuple(slice(None if a == axis else side) for a in range(dimensions))]
        A = A + gradient.T @ sparse.diags_array(faces.ravel()) @ gradient
    return tidy(A)


def _assemble(elements: np.ndarray, stiffness: Array, clamped: np.ndarray) -> Matrix:
    """Sums element matrices of shape (nodes, dimensions) squared, and pins the clamped nodes."""
    dimensions = stiffness.shape[-1] // elements.shape[1]
    unknowns = (dimensions * elements[:, :, None] + np.arange(dimensions)).astype("i4")
    unknowns = unknowns.reshape(len(elements), -1)
    rows, columns = np.broadcast_arrays(unknowns[:, :, None], unknowns[:, None, :])
    A = sparse.coo_array((stiffness.ravel(), (rows.ravel(), columns.ravel()))).tocsr()
    A.setdiag(A.diagonal() * (1 + np.repeat(clamped, dimensions)))
    return tidy(A)


def _elastic(gradients: Array) -> Array:
    """Stiffness at Poisson's ratio 0.3, from shape functions' gradients (..., node, axis)."""
    outer = np.einsum("...ai,...bj->...aibj", gradients, gradients)
    laplace = np.einsum("...akbk,ij->...aibj", outer, np.eye(gradients.shape[-1]))
    stiffness = 1.5 * outer + outer.swapaxes(-1, -3) + laplace
    return stiffness.reshape(
        *gradients.shape[:-2], *[gradients.shape[-2] * gradients.shape[-1]] * 2
    )


def elasticity(side: int, dimensions: int) -> Matrix:
    """Multilinear elements of random stiffness on a grid, clamped on one face."""
    corners = np.array(list(product((0, 1), repeat=dimensions)))
    weights = np.abs(1 - corners - (0.5 + (corners[:, None] - 0.5) / np.sqrt(3)))
    element = _elastic((2 * corners - 1) * weights.prod(axis=-1, keepdims=True) / weights).mean(0)
    nodes = np.arange(side**dimensions).reshape([side] * dimensions)
    cells = [nodes[tuple(slice(c, side - 1 + c) for c in corner)].ravel() for corner in corners]
    moduli = np.random.default_rng(0).uniform(0.5, 2, (cells[0].size, 1, 1))
    return _assemble(np.transpose(cells), moduli * element, nodes.ravel() < nodes[0].size)


def scattered(count: int, dimensions: int) -> Array:
    """Jittered grid points, numbered cell by cell as a mesher would."""
    side = round(count ** (1 / dimensions))
    grid = np.indices([side] * dimensions).reshape(dimensions, -1).T
    points = (grid + np.random.default_rng(0).uniform(0.05, 0.95, grid.shape)) / side
    return points[KDTree(points).indices]


@cache
def meshed_elasticity(nodes: int, dimensions: int) -> Matrix:
    """Linear elements on a Delaunay mesh, clamped on one face."""
    points = scattered(nodes, dimensions)
    elements = Delaunay(points).simplices
    edges = points[elements[:, 1:]] - points[elements[:, :1]]
    volumes = np.abs(np.linalg.det(edges))
    sound = volumes > 0.02 * np.abs(edges).max(axis=(1, 2)) ** dimensions  # no slivers
    gradients = np.linalg.inv(edges[sound]).swapaxes(1, 2)
    gradients = np.concatenate([-gradients.sum(axis=1, keepdims=True), gradients], axis=1)
    stiffness = volumes[sound, None, None] * _elastic(gradients)
    return _assemble(elements[sound], stiffness, points[:, 0] < 2 * nodes ** (-1 / dimensions))


def neighbours(count: int, dimensions: int, degree: int) -> Matrix:
    """The Laplacian of a nearest-neighbour graph, with one node in a thousand tied down."""
    points = scattered(count, dimensions)
    distances, others = (a[:, 1:] for a in KDTree(points).query(points, degree + 1))
    weights = np.exp(-((distances / distances.mean()) ** 2)).ravel()
    graph = sparse.csr_array((weights, others.ravel(), degree * np.arange(len(points) + 1)))
    graph = graph + graph.T
    tied = np.random.default_rng(0).random(len(points)) < 1e-3
    return tidy(sparse.diags_array(graph.sum(axis=1) + tied) - graph)


# A name, the unknowns at each node, and the matrix.
GENERATED: list[tuple[str, int, Callable[[], Matrix]]] = [
    ("2-D diffusion", 1, lambda: diffusion(1000, 2, 1.0)),
    ("3-D diffusion", 1, lambda: diffusion(128, 3, 1.0)),
    ("2-D elasticity, grid", 2, lambda: elasticity(400, 2)),
    ("3-D elasticity, grid", 3, lambda: elasticity(42, 3)),
    ("2-D elasticity, mesh", 2, lambda: meshed_elasticity(160_000, 2)),
    ("3-D elasticity, mesh", 3, lambda: meshed_elasticity(64_000, 3)),
    ("2-D neighbours", 1, lambda: neighbours(640_000, 2, 8)),
    ("3-D neighbours", 1, lambda: neighbours(614_125, 3, 12)),
]


def public() -> list[tuple[str, int, Callable[[], Matrix]]]:
    folder = data_folder()
    return [
        (
            path.name.removesuffix(".mtx.gz"),
            1,
            lambda path=path: tidy(scipy.io.mmread(path, spmatrix=False)),
        )
        for path in (sorted(folder.glob("matrices/*.mtx.gz")) if folder else [])
    ]
