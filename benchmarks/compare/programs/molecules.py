"""Forces between atoms, in reduced units."""

import numpy as np

from ..case import Array
from ..draw import Draw
from ..libraries import ArrayLibrary
from .program import prange, program

CUTOFF = 2.5
REST_ANGLE = 1.9


def _lattice(draw: Draw, side: int) -> Array:
    """Atoms near the points of a cubic lattice, so that no two overlap."""
    points = np.indices((side,) * 3, np.float32).reshape(3, -1).T
    return np.ascontiguousarray(1.1 * points + draw.between(-0.1, 0.1, side**3, 3))


def cluster_inputs(draw: Draw, side: int) -> tuple[Array, ...]:
    return (_lattice(draw, side),)


def lennard_jones(library: ArrayLibrary, positions: Array) -> Array:
    """The forces between all pairs, as the gradient of the energy."""
    xp = library.xp
    atoms = xp.arange(len(positions))
    distinct = atoms[:, None] != atoms

    def energy(positions: Array) -> Array:
        squares = ((positions[:, None] - positions) ** 2).sum(axis=-1)
        sixth = 1 / xp.where(distinct, squares, 1.0) ** 3
        return 2 * xp.where(distinct, sixth * sixth - sixth, 0.0).sum()

    return -library.value_and_grad(energy)(positions)[1]


def lennard_jones_loops(positions: Array) -> Array:
    xs, ys, zs = positions[:, 0].copy(), positions[:, 1].copy(), positions[:, 2].copy()
    forces = np.empty_like(positions)
    for i in prange(len(xs)):
        along_x = along_y = along_z = np.float32(0)
        for j in range(len(xs)):
            x, y, z = xs[i] - xs[j], ys[i] - ys[j], zs[i] - zs[j]
            square = x * x + y * y + z * z
            second = np.float32(1) / square if square > 0 else np.float32(0)
            sixth = second * second * second
            push = second * sixth * (np.float32(48) * sixth - np.float32(24))
            along_x, along_y, along_z = along_x + push * x, along_y + push * y, along_z + push * z
        forces[i, 0], forces[i, 1], forces[i, 2] = along_x, along_y, along_z
    return forces


def liquid_inputs(draw: Draw, side: int) -> tuple[Array, ...]:
    """Atoms in a periodic box, the 26 neighbours of each on the lattice, and the box's side."""
    cells = np.arange(side**3, dtype=np.int32).reshape(side, side, side)
    shifts = [np.subtract(shift, 1) for shift in np.ndindex(3, 3, 3) if shift != (1, 1, 1)]
    neighbours = np.stack([np.roll(cells, shift, (0, 1, 2)).ravel() for shift in shifts], 1)
    return _lattice(draw, side), neighbours, np.full(3, 1.1 * side, np.float32)


def neighbour_forces(
    library: ArrayLibrary, positions: Array, neighbours: Array, box: Array
) -> Array:
    """Lennard-Jones forces over a neighbour list, with a cut-off and the nearest periodic image."""
    xp = library.xp
    apart = positions[:, None] - positions[neighbours]
    apart = apart - box * xp.round(apart / box)
    squares = (apart * apart).sum(axis=-1, keepdims=True)
    sixth = 1 / squares**3
    push = xp.where(squares < CUTOFF**2, sixth * (48 * sixth - 24) / squares, 0.0)
    return (push * apart).sum(axis=1)


def neighbour_loops(positions: Array, neighbours: Array, box: Array) -> Array:
    forces = np.empty_like(positions)
    for i in prange(len(positions)):
        along_x = along_y = along_z = np.float32(0)
        for slot in range(neighbours.shape[1]):
            j = np.uint32(neighbours[i, slot])
            x = positions[i, 0] - positions[j, 0]
            y = positions[i, 1] - positions[j, 1]
            z = positions[i, 2] - positions[j, 2]
            x -= box[0] * np.rint(x / box[0])
            y -= box[1] * np.rint(y / box[1])
            z -= box[2] * np.rint(z / box[2])
            square = x * x + y * y + z * z
            second = np.float32(1) / square if square < np.float32(CUTOFF**2) else np.float32(0)
            sixth = second * second * second
            push = second * sixth * (np.float32(48) * sixth - np.float32(24))
            along_x, along_y, along_z = along_x + push * x, along_y + push * y, along_z + push * z
        forces[i, 0], forces[i, 1], forces[i, 2] = along_x, along_y, along_z
    return forces


def polymer_inputs(draw: Draw, atoms: int) -> tuple[Array, ...]:
    """A random chain, and the three atoms of each angle."""
    positions = draw.normal(atoms, 3, dtype=np.float64).cumsum(0)
    return positions, np.arange(atoms - 2)[:, None] + np.arange(3)


def angle_forces(library: ArrayLibrary, positions: Array, triples: Array) -> Array:
    """The energy of harmonic bond angles and its gradient, which is a scatter."""
    xp = library.xp

    def energy(positions: Array) -> Array:
        vertex = positions[triples[:, 1]]
        left, right = positions[triples[:, 0]] - vertex, positions[triples[:, 2]] - vertex
        lengths = xp.sqrt((left * left).sum(axis=1) * (right * right).sum(axis=1))
        return ((xp.arccos((left * right).sum(axis=1) / lengths) - REST_ANGLE) ** 2).sum()

    return library.value_and_grad(energy)(positions)


CASES = [
    *program(lennard_jones, cluster_inputs, small=(3,), large=(17,), numba=lennard_jones_loops),
    *program(neighbour_forces, liquid_inputs, small=(4,), large=(56,), numba=neighbour_loops),
    *program(angle_forces, polymer_inputs, small=(64,), large=(300_000,), peers=("torch.compile",)),
]
