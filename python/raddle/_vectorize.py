"""NumPy's ways to map a function, in terms of `vmap`."""

import functools
import re
from collections.abc import Callable, Collection
from typing import Any

from numpy.lib.array_utils import normalize_axis_index

from . import _core
from ._control import vmap
from ._core import Array
from ._info import together
from ._manipulation import moveaxis, ndim, require_shape
from ._types import ArrayLike

__all__ = ["apply_along_axis", "vectorize"]

_OPERANDS = r"\((\w+(,\w+)*)?\)(,\((\w+(,\w+)*)?\))*"


def _core_axes(signature: str) -> list[list[str]]:
    """The names of the axes that the function takes of each argument."""
    signature = signature.replace(" ", "")
    if not re.fullmatch(f"{_OPERANDS}->{_OPERANDS}", signature):
        raise ValueError(f'vectorize: a signature is like "(m,n),(n)->(m)", not {signature!r}')
    inputs = re.findall(r"\(.*?\)", signature.partition("->")[0])
    return [re.findall(r"\w+", each) for each in inputs]


def vectorize(
    fun: Callable[..., Any], *, excluded: Collection[int | str] = (), signature: str | None = None
) -> Callable[..., Any]:
    """Applies `fun` to each element of arrays that are broadcast together. It is traced, once.

    With a `signature` such as "(m,n),(n)->(m)", it takes so many last axes of each. The arguments
    whose positions or names are `excluded` are passed as they are.
    """
    declared = None if signature is None else _core_axes(signature)

    @functools.wraps(fun, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        given: dict[Any, Any] = {**dict(enumerate(args)), **kwargs}
        keys = [key for key in given if key not in excluded]
        if any(isinstance(given[key], str) for key in keys):
            raise TypeError("vectorize: name an argument that is a string in `excluded`")
        names = declared or [[]] * len(keys)
        ranks = [*map(len, names)]
        if len(ranks) != len(keys):
            raise TypeError(f"vectorize: {len(keys)} arguments for the signature {signature!r}")
        pairs = list(zip(together(*(given[key] for key in keys)), ranks, strict=True))
        if any(x.ndim < rank for x, rank in pairs):
            raise ValueError(f"vectorize: an argument has too few axes for {signature!r}")
        extents: dict[str, int] = {}
        for (x, rank), axes in zip(pairs, names, strict=True):
            outer, inner = x.shape[: x.ndim - rank], x.shape[x.ndim - rank :]
            wanted = [*outer, *map(extents.setdefault, axes, inner)]
            require_shape(
                x, wanted, f"vectorize: axes of one name in {signature!r} differ in extent"
            )
        batch = _core.broadcast_shapes([x.shape[: x.ndim - rank] for x, rank in pairs])

        def element(*own: Array) -> Any:
            values = given | dict(zip(keys, own, strict=True))
            return fun(*map(values.get, range(len(args))), **{key: values[key] for key in kwargs})

        whole = (_core.broadcast_to(x, batch + x.shape[x.ndim - rank :]) for x, rank in pairs)
        return _nested(element, len(batch))(*whole)

    return mapped


def _nested(fun: Callable[..., Any], depth: int) -> Callable[..., Any]:
    return vmap(_nested(fun, depth - 1)) if depth else fun


def apply_along_axis(
    func1d: Callable[..., ArrayLike], axis: int, arr: ArrayLike, *args: Any, **kwargs: Any
) -> Array:
    """Applies `func1d` to each line along `axis`, in place of which come its result's axes."""
    others = ndim(arr) - 1
    axis = normalize_axis_index(axis, others + 1)
    found = _nested(lambda line: func1d(line, *args, **kwargs), others)(moveaxis(arr, axis, -1))
    own = range(ndim(found) - others)
    return +moveaxis(found, [others + at for at in own], [axis + at for at in own])
