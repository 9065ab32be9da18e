"""What is measured: one function on one set of inputs, whether a program or an operation."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from .draw import Draw

# An array of whichever library is running, or a tuple or list of them.
Array: TypeAlias = Any
Function: TypeAlias = Callable[..., Array]

SIZES = ("small", "large")


@dataclass(frozen=True)
class Case:
    name: str
    size: str
    inputs: Callable[[Draw], tuple[Array, ...]]
    # Takes a `Library` and then the inputs.
    function: Function
    # What a library's users would write instead of `function`, by `Library.dialect`.
    idioms: Mapping[str, Function]
    # The library whose results count as right. It sets a time only if it is also among the peers.
    reference: str
    peers: tuple[str, ...]
    # The relative error allowed in each result. By default it follows from the result's type.
    tolerance: float | None = None
    # Takes a result to what is compared, where the libraries need not agree element by element.
    statistic: Function | None = None

    @property
    def key(self) -> str:
        return f"{self.name}/{self.size}"
