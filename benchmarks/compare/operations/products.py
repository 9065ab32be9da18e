"""Matrix products of awkward shapes, and Fourier transforms."""

from ..case import Case
from .operation import MILLION, Operand, f32, operation


def _matmul(left: tuple[int, ...], right: tuple[int, ...], dtype: str = "f32") -> list[Case]:
    return operation("matmul", lambda _, x, y: x @ y, Operand(dtype, left), Operand(dtype, right))


def _fourier(name: str, operand: Operand) -> list[Case]:
    return operation(name, lambda library, x: getattr(library.xp.fft, name)(x), operand)


OPERATIONS = [
    _matmul((MILLION,), (MILLION,), "f64"),
    *(_matmul((side, side), (side,)) for side in (127, 2048)),
    *(_matmul((side,), (side, side)) for side in (127, 2048)),
    *(_matmul((side, side), (side, side)) for side in (1, 31, 128, 509)),
    *(_matmul((256, 256), (256, 256), dtype) for dtype in ("bf16", "f64", "c64")),
    *(_matmul((128, 128), (128, 128), dtype) for dtype in ("i32", "f16")),
    _matmul((4, 1024), (1024, 1024)),
    _matmul((1024, 1024), (1024, 4)),
    _matmul((8, 65_537), (65_537, 8)),
    _matmul((100_003, 3), (3, 3)),
    _matmul((1024, 1), (1, 1024)),
    *(_matmul(shape, shape) for shape in [(64, 64, 64), (2048, 16, 16), (32_768, 3, 3)]),
    _matmul((32_768, 4, 4), (32_768, 4, 1)),
    *(_fourier("fft", Operand("c64", shape)) for shape in [(65_536,), (10_007,), (1024, 256)]),
    _fourier("rfft", f32(256, 1000)),
    _fourier("fft2", Operand("c64", (512, 512))),
]
