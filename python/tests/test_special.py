"""Special functions against the C library's."""

import math
from statistics import NormalDist
from typing import Any

import numpy as np
import pytest
import raddle as rd
from numpy.testing import assert_allclose, assert_array_equal
from raddle import special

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
