"""Special functions against the C library's, and random draws against their distributions."""

import math
from statistics import NormalDist
from typing import Any

import numpy as np
import pytest
import raddle as rd
from numpy.testing import assert_allclose, assert_array_equal
from raddle import random, special

EULER, INF, NAN = 0.5772156649015329, math.inf, math.nan
POSITIVE = np.geomspace(1e-9, 25, 90)
BOTH = np.concatenate([-POSITIVE[:-1], POSITIVE])
FRACTIONS = np.concatenate([np.geomspace(1e-300, 0.4, 60), np.linspace(0.41, 1 - 1e-12, 40)])


@pytest.mark.parametrize(
    ("ours", "theirs", "points", "absolute"),
    [
        (special.erfc, math.erfc, BOTH, 0),
        (special.erfcx, lambda x: math.erfc(x) * math.exp(x * x), BOTH, 0),
        (special.ndtr, lambda x: math.erfc(-x / math.sqrt(2)) / 2, BOTH, 0),
        (special.log_ndtr, lambda x: math.log(math.erfc(-x / math.sqrt(2)) / 2), BOTH, 1e-15),
        (special.ndtri, NormalDist().inv_cdf, FRACTIONS, 0),
        (lambda y: rd.erf(special.erfinv(y)), lambda y: y, [*FRACTIONS, *-FRACTIONS], 0),
        (lambda p: special.expit(special.logit(p)), lambda p: p, FRACTIONS, 0),
        (special.gammaln, math.lgamma, [*BOTH, 1e300], 2e-14),
        (special.gamma, math.gamma, BOTH, 0),
    ],
)
def test_values(ours: Any, theirs: Any, points: Any, absolute: float) -> None:
    assert_allclose(ours(points), [theirs(x) for x in points], rtol=3e-13, atol=absolute)


def test_values_at_the_edges() -> None:
    assert_array_equal(special.erfc([-INF, INF, NAN]), [2, 0, NAN])
    assert_array_equal(special.log_ndtr([-INF, INF, NAN]), [-INF, 0, NAN])
    assert_array_equal(special.ndtri([0, 0.5, 1, 2, NAN]), [-INF, 0, INF, NAN, NAN])
    assert_array_equal(special.erfinv([-1, 0, 1, -2]), [-INF, 0, INF, NAN])
    assert_array_equal(special.gammaln([1, 2, 0, -3, INF, NAN]), [0, 0, INF, INF, INF, NAN])
    assert_array_equal(special.gamma([0.0, -0.0, -1, INF]), [INF, -INF, NAN, INF])
    assert_array_equal(special.xlogy([0, 0, 2], [0, NAN, 1]), [0, NAN, 0])
    assert_array_equal(special.xlog1py([0, 1], -1), [0, -INF])
    assert_array_equal(special.entr([0, 1, -1]), [0, 0, -INF])
    assert_allclose(special.digamma([1, -0.5, -1]), [-EULER, 2 - EULER - math.log(4), NAN])
    assert_allclose(special.betaln(2, 3), -math.log(12))
    assert special.ndtr(rd.ones(1, rd.float32)).dtype == rd.float32


def test_derivatives() -> None:
    def slopes(function: Any, points: Any) -> Any:
        return rd.grad(lambda x: function(x).sum())(np.array(points))

    points = np.array([-3.5, -0.25, 0.5, 1, 2, 10, 25])
    assert_allclose(slopes(special.gammaln, points), special.digamma(points), rtol=1e-13)
    points = np.append(points, [0, 2 * math.pi])
    assert_allclose(slopes(special.erfc, points), -2 * np.exp(-(points**2)) / math.pi**0.5, 1e-12)
    densities = [NormalDist().pdf(NormalDist().inv_cdf(p)) for p in (1e-30, 0.5, 0.9)]
    assert_allclose(slopes(special.ndtri, [1e-30, 0.5, 0.9]) * densities, 1, rtol=1e-11)
    assert_allclose(slopes(special.log_ndtr, [0, -1e4]), [(2 / math.pi) ** 0.5, 1e4], rtol=1e-7)


def test_softmax_is_over_all_axes() -> None:
    assert_allclose(special.softmax(np.zeros((2, 2))), 0.25)
    assert_allclose(special.log_softmax(np.zeros((2, 2))), -math.log(4))


def test_gamma_is_exact_at_integers() -> None:
    factorials = [float(math.factorial(n)) for n in range(171)]
    assert special.gamma(np.arange(1, 173)).tolist() == [*factorials, INF]
    assert special.gamma(20) == factorials[19] and special.gamma(20).weak_type
    assert_allclose(rd.grad(special.gamma)(3.0), 3 - 2 * EULER)


def test_betaln_does_not_cancel() -> None:
    want = [math.log(math.pi / 1e15) / 2, -math.log(1e36), -math.log(12 * 13 * 14 / 2)]
    assert_allclose(special.betaln([1e15, 2, 12], [0.5, 1e18, 3]), want, rtol=1e-14)
    assert_allclose(rd.grad(special.betaln)(1e15, 2.0), -2e-15)


KEY, COUNT = random.key(5), 20_000


def _upper_tail(x: float) -> float:
    return math.erfc(x / math.sqrt(2))


@pytest.mark.parametrize(
    ("draw", "distribution"),
    [
        (lambda: random.exponential(KEY, COUNT), lambda x: 1 - math.exp(-x)),
        (lambda: random.gumbel(KEY, COUNT, rd.float32), lambda x: math.exp(-math.exp(-x))),
        (lambda: random.laplace(KEY, COUNT), lambda x: (1 - np.sign(x) * math.expm1(-abs(x))) / 2),
        (
            lambda: random.truncated_normal(KEY, 9, INF, COUNT),
            lambda x: 1 - _upper_tail(x) / _upper_tail(9),
        ),
        (lambda: random.gamma(KEY, 2, COUNT), lambda x: 1 - (1 + x) * math.exp(-x)),
        (lambda: random.beta(KEY, 0.1, 1, COUNT), lambda x: x**0.1),
        (lambda: random.dirichlet(KEY, [1, 2, 1], COUNT)[:, 0], lambda x: 1 - (1 - x) ** 3),
        (
            lambda: random.multivariate_normal(KEY, [1, 2], [[2, 1], [1, 5]], COUNT).sum(1),
            NormalDist(3, 3).cdf,
        ),
    ],
)
def test_draws_follow_their_distributions(draw: Any, distribution: Any) -> None:
    fractions = [distribution(x) for x in sorted(draw().tolist())]
    # By Kolmogorov's law, a right generator would fail for one key in 1,500.
    assert_allclose(fractions, np.linspace(0, 1, COUNT), rtol=0, atol=2 / math.sqrt(COUNT))


@pytest.mark.parametrize("mean", [0.3, 9.9, 10, 300])
def test_poisson_counts(mean: float) -> None:
    counts = np.bincount(random.poisson(KEY, mean, COUNT))
    chances = [math.exp(n * math.log(mean) - mean - math.lgamma(n + 1)) for n in range(len(counts))]
    assert_allclose(counts.cumsum() / COUNT, np.cumsum(chances), rtol=0, atol=2 / math.sqrt(COUNT))


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: random.truncated_normal(KEY, [0, 0], 1, ()), "does not broadcast"),
        (lambda: random.truncated_normal(KEY, 40, 50), "within 37"),
        (lambda: random.truncated_normal(KEY, 2, 1), "must ascend"),
        (lambda: random.multivariate_normal(KEY, np.ones((3, 2)), np.eye(2), ()), "broadcast"),
        (lambda: random.multivariate_normal(KEY, [0], np.ones((3, 1, 1)), 1), "broadcast"),
        (lambda: random.multivariate_normal(KEY, [0], np.eye(2)), "a row and a column"),
    ],
)
def test_draws_refuse_parameters_that_do_not_fit(draw: Any, message: str) -> None:
    with pytest.raises(ValueError, match=message):
        draw().tolist()


def test_choices() -> None:
    chances = np.array([0, 0.2, 0.8, 0])
    drawn = random.choice(KEY, 4, (COUNT,), p=chances)
    assert_allclose(np.bincount(drawn, minlength=4) / COUNT, chances, rtol=0.05)
    keys = rd.vmap(random.key)(rd.arange(COUNT))
    pairs = np.asarray(rd.vmap(lambda key: random.choice(key, 4, (2,), False, chances))(keys))
    assert (pairs.sum(1) == 3).all() and abs((pairs[:, 0] == 2).mean() - 0.8) < 0.01
    assert sorted(random.choice(KEY, [[7, 8, 9]], 3, False, axis=1)[0].tolist()) == [7, 8, 9]
    assert set(random.rademacher(KEY, 99).tolist()) == {-1, 1}
    with pytest.raises(ValueError, match="too few candidates"):
        random.choice(KEY, 4, 3, False, chances)


@pytest.mark.parametrize("seed", [7, -1, 2**40 + 3])
def test_a_traced_seed_gives_the_same_key(seed: int) -> None:
    assert rd.jit(random.PRNGKey)(seed).tolist() == random.key(seed).tolist()


def test_a_rejection_sampler_is_a_constant_or_refuses_a_derivative() -> None:
    assert rd.grad(lambda scale: scale * random.gamma(KEY, 2.0))(3.0) == random.gamma(KEY, 2.0)
    assert rd.isnan(random.gamma(KEY, [0, -1, NAN])).all()
    with pytest.raises(TypeError, match="no derivative by its parameters"):
        rd.grad(lambda a: random.gamma(KEY, a))(2.0)
