"""The kinds of arguments that functions take."""

from collections.abc import Sequence
from typing import Any, Literal, Protocol, SupportsIndex, TypeAlias

import numpy as np

from ._core import Array
from ._dtypes import DType


class SupportsArray(Protocol):
    """A NumPy array or scalar, or anything else that converts to one."""

    def __array__(self) -> Any: ...


ArrayLike: TypeAlias = Array | SupportsArray | complex | Sequence[Any]
DTypeLike: TypeAlias = DType | np.dtype[Any] | type | str
Extent: TypeAlias = SupportsIndex
Shape: TypeAlias = Extent | Sequence[Extent]
Axes: TypeAlias = int | Sequence[int] | None
Order: TypeAlias = Literal["C", "F"]
