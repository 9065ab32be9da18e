"""Arrays split over devices and machines."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple, Self

from . import _core, tree

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence

    from ._core import Array
    from ._types import ArrayLike

__all__ = ["Mesh", "Sharding", "from_parts", "parts", "shard", "sharding"]


class Mesh(str):
    """Devices that arrays can be split over. It is itself the name of a device.

    `Mesh(["cpu", "cpu:1"])` has devices of this process, and `Mesh.world()` the processes that
    `mpirun` has started.
    """

    __slots__ = ()

    def __new__(cls, devices: Iterable[str]) -> Self:
        listed = [devices] if isinstance(devices, str) else list(devices)
        return super().__new__(cls, _core.make_mesh(listed, False))

    def __reduce__(self) -> tuple[Callable[[str], Mesh], tuple[str]]:
        return _named, (str(self),)

    @classmethod
    def world(cls, device: str | None = None) -> Mesh:
        """All processes, each with `device` or else its default. Started alone, it is this one."""
        return _named(_core.make_mesh([device or _core.default_device()], True))

    @property
    def devices(self) -> tuple[str, ...]:
        """The members that this process has."""
        return tuple(_core.members(self)[0])

    @property
    def rank(self) -> int:
        """The number of this process's first member."""
        return _core.members(self)[1]

    @property
    def size(self) -> int:
        """How many members there are, in all processes."""
        return _core.members(self)[2]


def _named(name: str) -> Mesh:
    return str.__new__(Mesh, name)


class Sharding(NamedTuple):
    """How an array lies on a mesh. Without an axis, it is whole on each member."""

    mesh: Mesh
    axis: int | None
    lengths: tuple[int, ...] | None


def shard(
    x: Any, mesh: Mesh, axis: int | None = None, *, lengths: Sequence[int] | None = None
) -> Any:
    """A tree of arrays on `mesh`: each whole on every member, or split along `axis`.

    The parts are even unless `lengths` gives the rows of each member. Every process must make the
    same calls.
    """
    if axis is None and lengths is not None:
        raise ValueError("shard: `lengths` needs an axis")
    return tree.map(lambda leaf: _core.shard(leaf, mesh, axis, lengths), x)


def from_parts(
    shape: Sequence[int],
    mesh: Mesh,
    axis: int,
    part: Callable[[slice], ArrayLike],
    *,
    lengths: Sequence[int] | None = None,
) -> Array:
    """The array whose parts `part` makes, given their rows along `axis`.

    It is called for this process's members alone, so that each can load just its own rows.
    """
    return _core.from_parts(shape, mesh, axis, lengths, lambda start, end: part(slice(start, end)))


def sharding(x: Array, /) -> Sharding | None:
    """Computes `x`, and says how it lies if it is on a mesh."""
    if (found := _core.sharding(x)) is None:
        return None
    mesh, axis, lengths = found
    return Sharding(_named(mesh), axis, None if lengths is None else tuple(lengths))


def parts(x: Array, /) -> tuple[Array, ...]:
    """What each of this process's members has of `x`, on that member's device."""
    return _core.parts(x)
