"""Random numbers from explicit keys. The same key and shape give the same numbers.

A key is an array of two `uint32`. Derive a fresh one for each draw, with `split` or `fold_in`.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from . import _absent, _core
from ._control import fori_loop, while_loop
from ._core import Array
from ._creation import zeros_like
from ._custom import custom_jvp
from ._dtypes import finfo, float32, float64, int64, isdtype, result_type, uint32, uint64
from ._info import is_traced, together
from ._manipulation import broadcast_shapes, moveaxis, ndim, require_shape, take
from ._manipulation import shape as shape_of
from ._types import ArrayLike, DTypeLike, Extent, Shape
from .special import gammaln, ndtr, ndtri

__all__ = [
    "PRNGKey", "bernoulli", "beta", "categorical", "choice", "dirichlet", "exponential", "fold_in",
    "gamma", "gumbel", "key", "laplace", "multivariate_normal", "normal", "permutation", "poisson",
    "rademacher", "randint", "split", "truncated_normal", "uniform",
]  # fmt: skip


def _shape(shape: Shape | None, *parameters: ArrayLike) -> Shape:
    """The shape of a draw: by default, that which its parameters broadcast to."""
    return broadcast_shapes(*map(shape_of, parameters)) if shape is None else shape


def _checked(key: ArrayLike) -> Array:
    """NumPy's draws take no key, so this comes before anything is made of the other arguments."""
    words = _core.operand(key)
    if words.dtype is not uint32 or words.shape != (2,):
        raise TypeError(
            f"the first argument must be one key, not {words.dtype}{list(words.shape)}; "
            "`key(seed)` makes one, and `vmap` draws from several"
        )
    return words


def key(seed: int | Array) -> Array:
    """The key for a seed, which may be traced."""
    if not is_traced(seed):
        return _core.key(operator.index(seed) % 2**64)
    if seed.ndim or seed.dtype.kind not in "iu":
        raise TypeError(f"key: a seed is one integer, not {seed}")
    bits = seed.astype(uint64)
    return _core.stack([bits >> 32, bits], 0).astype(uint32)


PRNGKey = key


def split(key: ArrayLike, num: Extent = 2) -> Array:
    """`num` independent keys, as the rows of an array."""
    return _core.split(_checked(key), num)


def fold_in(key: ArrayLike, data: ArrayLike) -> Array:
    """An independent key for each value of an integer, which may be traced."""
    return _core.fold_in(_checked(key), data)


def uniform(
    key: ArrayLike,
    shape: Shape = (),
    dtype: DTypeLike = float64,
    minval: ArrayLike = 0.0,
    maxval: ArrayLike = 1.0,
) -> Array:
    """Floats spread evenly from `minval` to `maxval`, which broadcast to `shape`."""
    return _core.uniform(_checked(key), shape, dtype, minval, maxval)


def normal(key: ArrayLike, shape: Shape = (), dtype: DTypeLike = float64) -> Array:
    """Floats from the normal distribution with mean 0 and variance 1."""
    return _core.normal(_checked(key), shape, dtype)


def randint(
    key: ArrayLike, shape: Shape, minval: ArrayLike, maxval: ArrayLike, dtype: DTypeLike = int64
) -> Array:
    """Integers from `minval` up to `maxval`, which is left out."""
    return _core.randint(_checked(key), shape, minval, maxval, dtype)


def bernoulli(key: ArrayLike, p: ArrayLike = 0.5, shape: Shape | None = None) -> Array:
    """Bools that are true with probability `p`, by default in its shape."""
    return _core.bernoulli(_checked(key), _shape(shape, p), p)


def categorical(
    key: ArrayLike, logits: ArrayLike, axis: int = -1, shape: Shape | None = None
) -> Array:
    """Positions along `axis`, drawn with the probabilities that the softmax of `logits` gives."""
    logits = moveaxis(logits, axis, -1)
    return _core.categorical(_checked(key), logits.shape[:-1] if shape is None else shape, logits)


def permutation(key: ArrayLike, x: ArrayLike, axis: int = 0) -> Array:
    """An array shuffled along `axis`, or the numbers below an integer in a random order."""
    x = _core.operand(x)
    if x.ndim == 0:
        return _core.permutation(_checked(key), x)
    return take(x, _core.permutation(_checked(key), x.shape[axis]), axis)


def choice(
    key: ArrayLike,
    a: ArrayLike,
    shape: Shape = (),
    replace: bool = True,
    p: ArrayLike | None = None,
    axis: int = 0,
) -> Array:
    """Slices of an array along `axis`, or numbers below an integer, drawn in proportion to `p`."""
    is_count = ndim(a) == 0
    count: Any = a if is_count else shape_of(a)[axis]
    shape = broadcast_shapes(shape)
    if p is not None:
        p = together(key, p)[1].astype(float64)
        if p.ndim != 1:
            raise ValueError(f"choice: `p` is a vector, not of shape {p.shape}")
        _core.check(p.shape[0] == count, "choice: `p` must have a chance for each candidate")
        _core.check((p >= 0).all() & (p > 0).any(), "choice: `p` must not be negative or all 0")
    if not replace:
        wanted = math.prod(shape)
        enough = count if p is None else (p > 0).sum()
        _core.check(wanted <= enough, "choice: there are too few candidates not to replace them")
        scores = gumbel(key, (count,)) + (0 if p is None else _core.log(p))
        chosen = +_core.top_k(scores, wanted, 0)[1].reshape(shape)
    elif p is None:
        chosen = randint(key, shape, 0, count)
    else:
        totals = p.cumsum()
        chosen = totals.searchsorted(totals[-1] * (1 - uniform(key, shape)))
    return chosen if is_count else take(a, chosen, axis)


def _open_uniform(key: ArrayLike, shape: Shape, dtype: DTypeLike) -> Array:
    """Fractions that are never 0 or 1, with at least the precision of `float32`."""
    wide = result_type(dtype, float32) if isdtype(dtype, "real floating") else dtype
    return _core.maximum(uniform(key, shape, wide), finfo(wide).eps / 4)


def exponential(key: ArrayLike, shape: Shape = (), dtype: DTypeLike = float64) -> Array:
    """Floats with the density `exp(-x)` from 0 up."""
    return (-_core.log(_open_uniform(key, shape, dtype))).astype(dtype)


def gumbel(key: ArrayLike, shape: Shape = (), dtype: DTypeLike = float64) -> Array:
    """Floats with the distribution function `exp(-exp(-x))`."""
    return (-_core.log(-_core.log(_open_uniform(key, shape, dtype)))).astype(dtype)


def laplace(key: ArrayLike, shape: Shape = (), dtype: DTypeLike = float64) -> Array:
    """Floats with the density `exp(-abs(x)) / 2`."""
    unit = _open_uniform(key, shape, dtype)
    return _core.copysign(_core.log(2 * _core.minimum(unit, 1 - unit)), unit - 0.5).astype(dtype)


def rademacher(key: ArrayLike, shape: Shape = (), dtype: DTypeLike = int64) -> Array:
    """-1 or 1, with equal chances."""
    return _core.where(bernoulli(key, 0.5, shape), 1, -1).astype(dtype)


def truncated_normal(
    key: ArrayLike,
    lower: ArrayLike,
    upper: ArrayLike,
    shape: Shape | None = None,
    dtype: DTypeLike = float64,
) -> Array:
    """As `normal`, between `lower` and `upper`. The range must come within 37 of 0."""
    key, lower, upper = together(key, lower, upper)
    shape = _shape(shape, lower, upper)
    _core.check(
        (lower <= upper) & (lower <= 37.0) & (upper >= -37.0),
        "truncated_normal: the range must ascend, and come within 37 of 0",
    )
    # The lower tail has the precision, so a range above 0 is mirrored.
    side = _core.where(lower > 0, -1.0, 1.0)
    start, end = (ndtr(side * bound.astype(float64)) for bound in (lower, upper))
    offset = _open_uniform(key, shape, float64) * _core.broadcast_to(end - start, shape)
    return _core.clip(side * ndtri(start + offset), lower, upper).astype(dtype)


def multivariate_normal(
    key: ArrayLike,
    mean: ArrayLike,
    cov: ArrayLike,
    shape: Shape | None = None,
    dtype: DTypeLike | None = None,
) -> Array:
    """Normal vectors, along a last axis after `shape`. `cov` must be positive definite."""
    key, mean, cov = together(key, mean, cov)
    if mean.ndim < 1:
        raise ValueError("multivariate_normal: `mean` needs an axis")
    square = (mean.shape[-1],) * 2
    message = "multivariate_normal: `cov` needs a row and a column for each element of `mean`"
    require_shape(cov, (*cov.shape[:-2], *square), message)
    batch = broadcast_shapes(mean.shape[:-1], cov.shape[:-2]) if shape is None else shape
    dtype = result_type(mean, cov, 1.0) if dtype is None else dtype
    noise = normal(key, (*broadcast_shapes(batch), mean.shape[-1]), dtype)
    factor = _core.broadcast_to(_core.cholesky(cov, False), (*noise.shape[:-1], *square))
    spread = (factor * noise[..., None, :]).sum(-1)
    return (_core.broadcast_to(mean, noise.shape) + spread).astype(dtype)


def _accepted(
    name: str, propose: Callable[..., tuple[Array, Array]], key: ArrayLike, parameter: Array
) -> Array:
    """For each element, the first value that `propose(key, parameter)` gives and accepts."""

    @custom_jvp
    def draw(key: Array, parameter: Array) -> Any:
        def attempt(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            number, values, are_done = state
            new, are_good = propose(fold_in(key, number), parameter)
            return number + 1, _core.where(are_done, values, new), are_done | are_good

        start = (0, parameter, zeros_like(parameter, bool))
        return while_loop(lambda state: ~state[2].all(), attempt, start)[1]

    @draw.defjvp
    def refuse(*_: Any) -> Any:
        # That of the accepted proposal would be biased, as it ignores which one is accepted.
        raise TypeError(f"{name}: a draw has no derivative by its parameters; use `stop_gradient`")

    return _core.operand(draw(key, parameter))


def _parameter(key: ArrayLike, value: ArrayLike, shape: Shape | None) -> Array:
    return _core.broadcast_to(together(key, value)[1].astype(float64), _shape(shape, value))


def _log_gamma(key: ArrayLike, a: Array) -> Array:
    """By Marsaglia and Tsang's method. Logarithms keep the draws for a small `a` apart."""

    def propose(key: Array, a: Array) -> tuple[Array, Array]:
        first, second, third = split(key, 3)
        x, size = normal(first, a.shape), _core.where(a < 1, a + 1, a) - 1 / 3
        root = 1 + x / _core.sqrt(9 * size)
        logarithm = 3 * _core.log(_core.where(root > 0, root, 1))
        bound = x * x / 2 + size * (logarithm - _core.expm1(logarithm))
        boost = _core.where(a < 1, exponential(third, a.shape) / a, 0)
        is_good = (root > 0) & (-exponential(second, a.shape) < bound)
        return _core.log(size) + logarithm - boost, is_good

    is_valid = (a > 0) & _core.isfinite(a)
    found = _accepted("gamma", propose, key, _core.where(is_valid, a, 1))
    return _core.where(is_valid, found, math.nan)


def gamma(
    key: ArrayLike, a: ArrayLike, shape: Shape | None = None, dtype: DTypeLike = float64
) -> Array:
    """Floats with a density in proportion to `x ** (a - 1) * exp(-x)`, or NaN unless `a > 0`."""
    return _core.exp(_log_gamma(key, _parameter(key, a, shape))).astype(dtype)


def beta(
    key: ArrayLike,
    a: ArrayLike,
    b: ArrayLike,
    shape: Shape | None = None,
    dtype: DTypeLike = float64,
) -> Array:
    """Fractions with a density in proportion to `x ** (a - 1) * (1 - x) ** (b - 1)`."""
    both = _core.stack([_parameter(key, x, _shape(shape, a, b)) for x in (a, b)], 0)
    first, second = _log_gamma(key, both)
    return _core.sigmoid(first - second).astype(dtype)


def dirichlet(
    key: ArrayLike, alpha: ArrayLike, shape: Shape | None = None, dtype: DTypeLike = float64
) -> Array:
    """Fractions that sum to 1 along a last axis after `shape`, with the concentrations `alpha`."""
    whole = None if shape is None else (*broadcast_shapes(shape), shape_of(alpha)[-1])
    return _core.softmax(_log_gamma(key, _parameter(key, alpha, whole)), -1).astype(dtype)


def poisson(
    key: ArrayLike, lam: ArrayLike, shape: Shape | None = None, dtype: DTypeLike = int64
) -> Array:
    """Counts of independent events, of which there are `lam` on average."""

    def by_inversion(key: Array, mean: Array) -> Any:
        def step(n: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            count, chance, rest = state
            return count + (rest >= chance), chance * mean / (n + 1), rest - chance

        # For a mean below 10, a count of 48 is rarer than the steps of a fraction.
        return fori_loop(0, 48, step, (mean * 0, _core.exp(-mean), uniform(key, mean.shape)))[0]

    def propose(key: Array, mean: Array) -> tuple[Array, Array]:
        """Hörmann's transformed rejection."""
        u, v = uniform(key, (2, *mean.shape))
        b = 0.931 + 2.53 * _core.sqrt(mean)
        a, edge = -0.059 + 0.02483 * b, 0.5 - abs(u - 0.5)
        count = _core.floor((2 * a / edge + b) * (u - 0.5) + mean + 0.43)
        height = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / edge**2 + b)
        bound = count * _core.log(mean) - mean - gammaln(_core.maximum(count, 0) + 1)
        return count, (count >= 0) & (_core.log(height) <= bound)

    mean = _core.stop_gradient(_parameter(key, lam, shape))
    # Beyond this, rounding in the test of a proposal would show.
    _core.check((mean >= 0) & (mean <= 1e12), "poisson: `lam` must be from 0 to 1e12")
    first, second = split(key)
    large = _accepted(
        "poisson", propose, first, _core.where((mean >= 10) & (mean <= 1e12), mean, 10)
    )
    return _core.where(mean < 10, by_inversion(second, _core.minimum(mean, 10)), large).astype(
        dtype
    )


_absent.advise(__name__)
