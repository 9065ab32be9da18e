"""Single operations, in a module for each family. The sweep looks for cliffs."""

from . import convolutions, elementwise, movement, ordering, products, reductions, sampling

CASES = [
    case
    for family in (elementwise, reductions, ordering, movement, products, convolutions, sampling)
    for operation in family.OPERATIONS
    for case in operation
]
