"""Devices, and the Array API's inspection interface."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ._dtypes import BY_RUST_NAME, DType, complex128, float64, int64, isdtype

if TYPE_CHECKING:
    from ._types import DTypeLike

CPU = "cpu"
API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")


def check_device(device: str | None) -> None:
    """Refuses a device that arrays cannot be on."""
    if device is not None and device != CPU:
        raise ValueError(f"the only device is {CPU!r}, not {device!r}")


class Info:
    """What this implementation of the Array API supports."""

    def capabilities(self) -> dict[str, bool | int]:
        """The optional parts of the standard, and the greatest number of axes."""
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 32}

    def default_device(self) -> str:
        """Where new arrays go."""
        return CPU

    def devices(self) -> tuple[str, ...]:
        """Where arrays can be."""
        return (CPU,)

    def default_dtypes(self, *, device: str | None = None) -> dict[str, DType]:
        """The types that Python numbers and indices take."""
        check_device(device)
        inexact = {"real floating": float64, "complex floating": complex128}
        return {**inexact, "integral": int64, "indexing": int64}

    def dtypes(
        self, *, device: str | None = None, kind: DTypeLike | tuple[DTypeLike, ...] | None = None
    ) -> dict[str, DType]:
        """The standard's types by name. It does not list the 16-bit floats."""
        check_device(device)
        standard = (x for x in BY_RUST_NAME.values() if not x.name.endswith("float16"))
        return {x.name: x for x in standard if kind is None or isdtype(x, kind)}


def __array_namespace_info__() -> Info:
    """What this implementation of the Array API supports."""
    return Info()
