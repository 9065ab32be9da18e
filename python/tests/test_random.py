"""Random draws against their distributions."""

import math
from statistics import NormalDist
from typing import Any

import numpy as np
import pytest
import raddle as rd
from numpy.testing import assert_allclose
from raddle import random

KEY, COUNT = random.key(5), 20_000


def test_random_numbers() -> None:
    first, second = random.split(random.key(0))
    normal = random.normal(first, 10_000)
    assert rd.array_equal(normal, rd.jit(lambda key: random.normal(key, 10_000))(first))
    assert_allclose([normal.mean(), normal.std()], [0, 1], atol=0.05)
    assert_allclose(random.uniform(second, 10_000, rd.float32, 2, 4).mean(), 3, atol=0.05)
    assert_allclose(random.bernoulli(random.fold_in(first, 1), 0.2, 9999).mean(), 0.2, 0.1)
    assert rd.unique(random.randint(first, 100, 3, 6)).tolist() == [3, 4, 5]
    assert random.categorical(first, [[0.0, 99], [99, 0], [0, 0]], axis=0).tolist() == [1, 0]
    assert sorted(random.permutation(first, [7, 8, 9]).tolist()) == [7, 8, 9]


def upper_tail(x: float) -> float:
    return math.erfc(x / math.sqrt(2))


@pytest.mark.parametrize(
    ("draw", "distribution"),
    [
        (lambda: random.exponential(KEY, COUNT), lambda x: 1 - math.exp(-x)),
        (lambda: random.gumbel(KEY, COUNT, rd.float32), lambda x: math.exp(-math.exp(-x))),
        (lambda: random.laplace(KEY, COUNT), lambda x: (1 - np.sign(x) * math.expm1(-abs(x))) / 2),
        (
            lambda: random.truncated_normal(KEY, 9, math.inf, COUNT),
            lambda x: 1 - upper_tail(x) / upper_tail(9),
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
    assert rd.isnan(random.gamma(KEY, [0, -1, math.nan])).all()
    with pytest.raises(TypeError, match="no derivative by its parameters"):
        rd.grad(lambda a: random.gamma(KEY, a))(2.0)
