"""How a program is declared."""

from collections.abc import Callable

from ..case import SIZES, Array, Case, Function
from ..libraries import NUMBA

# Marks the loops that Numba may run in parallel. Its adapter puts the real one in this one's place.
prange = range


def program(
    function: Function,
    inputs: Callable[..., tuple[Array, ...]],
    *,
    small: tuple[int, ...],
    large: tuple[int, ...],
    peers: tuple[str, ...] = (),
    tolerance: float | None = None,
    **idioms: Function,
) -> list[Case]:
    """A case for each size, whose numbers `inputs` takes after a `Draw`.

    JAX is always a peer, and so is Numba if `idioms` has loops for it. `peers` are the others that
    could win.
    """
    peers = ("jax", *peers)
    if loops := idioms.get("numba"):
        peers += NUMBA if "prange" in loops.__code__.co_names else ("numba",)

    def case(size: str, extents: tuple[int, ...]) -> Case:
        name = function.__name__
        return Case(
            name,
            size,
            lambda draw: inputs(draw, *extents),
            function,
            idioms,
            "jax",
            peers,
            tolerance,
        )

    return list(map(case, SIZES, (small, large)))
