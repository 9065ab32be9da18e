"""Derivatives of derivatives, and derivatives under `vmap`."""

from ..case import Array
from ..draw import Draw
from ..libraries import TORCH, ArrayLibrary
from .perceptron import perceptron
from .program import program


def regression_inputs(draw: Draw, batch: int, width: int) -> tuple[Array, ...]:
    return draw.layers(width, width, width, 1), draw.normal(batch, width), draw.normal(batch, 1)


def _squared_error(library: ArrayLibrary, parameters: Array, x: Array, y: Array) -> Array:
    return ((perceptron(parameters, x, library.xp.tanh) - y) ** 2).mean()


def curvature_inputs(draw: Draw, batch: int, width: int) -> tuple[Array, ...]:
    return *regression_inputs(draw, batch, width), draw.layers(width, width, width, 1)


def hessian_vector(
    library: ArrayLibrary, parameters: Array, x: Array, y: Array, direction: Array
) -> Array:
    """Forward mode over reverse mode."""
    gradient = library.grad(lambda parameters: _squared_error(library, parameters, x, y))
    return library.jvp(gradient, (parameters,), (direction,))[1]


def collocation_inputs(draw: Draw, points: int, width: int) -> tuple[Array, ...]:
    return draw.layers(2, width, width, width, 1), draw.between(-1, 1, points, 2)


def pinn_gradient(library: ArrayLibrary, parameters: Array, points: Array) -> Array:
    """The gradient of a physics-informed network's residual in Poisson's equation."""
    xp = library.xp

    def loss(parameters: Array) -> Array:
        def field(point: Array) -> Array:
            return perceptron(parameters, point, xp.tanh)[0]

        def residual(point: Array) -> Array:
            laplacian = sum(
                library.jvp(library.grad(field), (point,), (direction,))[1][axis]
                for axis, direction in enumerate(xp.eye(2, dtype=points.dtype))
            )
            return laplacian + xp.sin(3 * point[0]) * xp.sin(3 * point[1])

        squares = library.vmap(residual)(points) ** 2
        # The Laplacian ignores a constant, which the value at one point pins down.
        return squares.mean() + field(points[0]) ** 2

    return library.value_and_grad(loss)(parameters)


def per_example_gradients(library: ArrayLibrary, parameters: Array, x: Array, y: Array) -> Array:
    """The mean of the examples' gradients, each clipped to length 1, as in private training."""
    xp = library.xp

    def clipped(x: Array, y: Array) -> Array:
        slopes = library.grad(lambda each: _squared_error(library, each, x, y))(parameters)
        length = xp.sqrt(sum((slope * slope).sum() for slope in slopes))
        return [slope / xp.clip(length, 1, None) for slope in slopes]

    return [slopes.mean(axis=0) for slopes in library.vmap(clipped)(x, y)]


CASES = [
    *program(hessian_vector, curvature_inputs, small=(16, 16), large=(2048, 256), peers=("torch",)),
    *program(pinn_gradient, collocation_inputs, small=(16, 8), large=(4096, 64), peers=("torch",)),
    *program(
        per_example_gradients, regression_inputs, small=(8, 16), large=(512, 128), peers=TORCH
    ),
]
