"""Large systems of the kinds that users solve."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import skfem
from scipy import sparse
from scipy.ndimage import gaussian_filter
from scipy.spatial import Delaunay
from skfem.models import laplace

from matrices import Matrix, diffusion, elasticity, scattered, tidy
from problems import Array, data_folder


def laplacian(first: Array, second: Array, weights: Array, ground: Array) -> Matrix:
    links = sparse.coo_array((weights, (first, second)), (ground.size,) * 2).tocsr()
    links = links + links.T
    return tidy(sparse.diags_array(links.sum(axis=1) + ground) - links)


def _grid(ground: Array, weight: Callable[[int, Array, Array], Array]) -> Matrix:
    """weight(axis, i, j) is that of the links from the cells i to their neighbours j."""
    cells = np.arange(ground.size, dtype="i4").reshape(ground.shape)
    pairs = [
        (np.delete(cells, -1, axis).ravel(), np.delete(cells, 0, axis).ravel())
        for axis in range(ground.ndim)
    ]
    weights = np.concatenate([weight(axis, *pair) for axis, pair in enumerate(pairs)])
    return laplacian(*np.concatenate(pairs, axis=1), weights, ground.ravel())


def two_point_flux(*conductances: Array) -> Matrix:
    """Given each cell's along each axis, with the pressure held on two opposite faces."""
    ground = np.zeros(conductances[0].shape)
    ground[..., [0, -1]] = 2 * conductances[-1][..., [0, -1]]
    return _grid(
        ground,
        lambda axis, i, j: 2 / (1 / conductances[axis].flat[i] + 1 / conductances[axis].flat[j]),
    )


def _blobs(side: int, width: float) -> Array:
    return gaussian_filter(np.random.default_rng(1).standard_normal((side, side)), width) > 0


def two_materials(side: int, contrast: float) -> Matrix:
    return two_point_flux(*[np.where(_blobs(side, 8), contrast, 1.0)] * 2)


def anisotropic(side: int, ratio: float) -> Matrix:
    return two_point_flux(np.full((side, side), ratio), np.ones((side, side)))


def random_walks(side: int) -> Matrix:
    """Grady's segmentation of a noisy image, with one pixel in a thousand labelled."""
    random = np.random.default_rng(2)
    image = (_blobs(side, 20) + 0.1 * random.standard_normal((side, side))).ravel()
    labelled = 1.0 * (random.random((side, side)) < 1e-3)
    return _grid(labelled, lambda _, i, j: np.exp(-30 * (image[i] - image[j]) ** 2) + 1e-6)


def _finite_elements(mesh: skfem.Mesh, element: skfem.Element) -> Matrix:
    basis = skfem.Basis(mesh, element)
    return tidy(skfem.condense(laplace.assemble(basis), D=basis.get_dofs(), expand=False))


def quadratic_triangles(refinements: int) -> Matrix:
    return _finite_elements(skfem.MeshTri.init_circle(refinements), skfem.ElementTriP2())


def graded_tetrahedra(side: int) -> Matrix:
    axes = [np.linspace(0, 1, side) ** power for power in (1, 1.5, 2)]
    return _finite_elements(skfem.MeshTet.init_tensor(*axes), skfem.ElementTetP1())


def shuffled_mesh(count: int) -> Matrix:
    """The graph of a triangulation, in random order, with one vertex in 10,000 tied down."""
    random = np.random.default_rng(3)
    points = scattered(count, 2)
    triangles = random.permutation(len(points))[Delaunay(points).simplices]
    first, second = triangles.ravel(), np.roll(triangles, 1, axis=1).ravel()
    return laplacian(first, second, np.ones(first.size), random.random(len(points)) < 1e-4)


def hubs(count: int, decades: float) -> Matrix:
    """Each vertex links to a few earlier ones, which gives degrees with a power law."""
    random = np.random.default_rng(4)
    first = np.repeat(np.arange(1, count), random.geometric(0.4, count - 1))
    second = (first * random.random(first.size) ** 2).astype(int)
    weights = 10 ** random.uniform(-decades, 0, first.size)
    return laplacian(first, second, weights, random.random(count) < 1e-4)


def large_systems() -> Iterator[tuple[str, int, Callable[[], Matrix]]]:
    """A name, the unknowns at each node, and the matrix."""
    yield "Poisson, 2-D", 1, partial(diffusion, 1000, 2, 0.0)
    yield "Two materials", 1, partial(two_materials, 800, 1e3)
    yield "Anisotropy 100", 1, partial(anisotropic, 800, 100.0)
    yield "Poisson, 3-D", 1, partial(diffusion, 120, 3, 0.0)
    if folder := data_folder():
        rock = np.load(folder / "reservoir" / "spe10_permeability.npz")
        kx, kz = rock["kx"].astype(float), rock["kz"].astype(float)
        yield "SPE10 reservoir", 1, partial(two_point_flux, 100 * kz, 4 * kx, kx)
    yield "Quadratic triangles", 1, partial(quadratic_triangles, 8)
    yield "Graded tetrahedra", 1, partial(graded_tetrahedra, 62)
    yield "Elasticity, 2-D", 2, partial(elasticity, 347, 2)
    yield "Elasticity, 3-D", 3, partial(elasticity, 36, 3)
    yield "A mesh in random order", 1, partial(shuffled_mesh, 400_000)
    yield "Random walks", 1, partial(random_walks, 700)
    yield "A graph with hubs", 1, partial(hubs, 400_000, 4.0)
