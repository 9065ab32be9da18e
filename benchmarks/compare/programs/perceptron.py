"""The network that several programs share."""

from ..case import Array, Function


def perceptron(parameters: Array, x: Array, activation: Function) -> Array:
    """Applies the layers of `Draw.layers`, with the activation between them."""
    for position in range(0, len(parameters), 2):
        x = (activation(x) if position else x) @ parameters[position] + parameters[position + 1]
    return x
