"""Loops for the libraries that leave them to Python."""

from ..case import Array, Function
from .base import ArrayLibrary


class EagerLibrary(ArrayLibrary):
    def fori_loop(self, lower: int, upper: int, body: Function, carry: Array) -> Array:
        for index in range(lower, upper):
            carry = body(index, carry)
        return carry

    def while_loop(self, holds: Function, body: Function, carry: Array) -> Array:
        while holds(carry):
            carry = body(carry)
        return carry

    def scan(self, step: Function, carry: Array, rows: Array) -> tuple[Array, Array]:
        outputs = []
        for row in zip(*rows, strict=True) if isinstance(rows, tuple) else rows:
            carry, output = step(carry, row)
            outputs.append(output)
        return carry, None if outputs[0] is None else self.xp.stack(outputs)
