"""Programs with loops, branches and maps that raddle once got wrong, reduced."""

import resource

import numpy as np
import pytest
import raddle as rd
from numpy.testing import assert_allclose, assert_array_equal

CELLS = rd.asarray(np.arange(100.0))
WILD = rd.asarray(np.array([0, 0, 0, 10**12] * 4))


@pytest.mark.parametrize(
    "access",
    [
        lambda x, v: x[rd.within(v, 0, 9)],
        lambda x, v: x[v],
        lambda x, v: x.reshape(10, 10)[v, 1:3],
        lambda x, v: x.at[v].set(1.0),
    ],
)
def test_an_invariant_access_stays_behind_its_check(access):
    @rd.jit
    def total(x, positions, trips):
        def body(i, carry):
            return carry + rd.vmap(lambda v: access(x, v))(positions).sum()

        return rd.fori_loop(0, trips, body, 0.0)

    assert total(CELLS, WILD, 0) == 0
    with pytest.raises((IndexError, ValueError), match=str(10**12)):
        total(CELLS, WILD, 3)


def test_a_lane_that_is_off_touches_no_memory():
    def pick(x):
        read = rd.vmap(lambda i: rd.cond(i < 10, lambda: x[rd.within(i, 0, 9)], lambda: 0.0))
        return read(rd.arange(64))

    assert_array_equal(rd.jit(pick)(CELLS[:10]), np.pad(np.arange(10.0), (0, 54)))


def test_a_loop_may_start_at_a_huge_index():
    count = rd.jit(lambda start, stop: rd.fori_loop(start, stop, lambda i, n: n + 1, 0))
    assert count(2**50, 2**50 + 3) == 3


def test_endless_invariant_work_does_not_run_before_what_prevents_it():
    def unreached(x, trips):
        def endless(i, carry):
            return carry + rd.fori_loop(0, 10**13, lambda j, y: rd.sin(y), x)

        return rd.fori_loop(0, trips, endless, 0.0)

    def guarded(x):
        def body(i, carry):
            rd.debug.check(x + carry > 0, "not positive")
            return carry + rd.while_loop(lambda y: y < 10, lambda y: y * 2, x)

        return rd.fori_loop(0, 3, body, 0.0)

    assert rd.jit(unreached)(1.0, 0) == 0
    with pytest.raises(ValueError, match="not positive"):
        rd.jit(guarded)(0.0)


def test_a_map_in_a_loop_reuses_its_buffers():
    @rd.jit
    def repeat(lengths, trips):
        def body(_, carry):
            def element(length):
                sums = rd.cumsum(rd.sin(rd.arange(length) + carry))
                return sums.sum() + sums.max()

            return rd.vmap(element)(lengths).sum() * 1e-9

        return rd.fori_loop(0, trips, body, 0.0)

    def faults(trips):
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        repeat(np.arange(16) + 20_000, trips)
        return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

    faults(1)
    assert faults(100) < 2000


def test_a_rule_may_call_its_own_function():
    @rd.custom_jvp
    def double(x):
        return 2 * x

    double.defjvp(lambda primals, tangents: (double(primals[0]), double(tangents[0])))
    assert rd.grad(double)(1.0) == 2


def test_a_rule_that_ignores_the_mapped_value_still_has_its_axis():
    def scale(factor, x):
        function = rd.custom_jvp(lambda x: x * factor)
        function.defjvp(lambda primals, tangents: (primals[0], 2 * tangents[0]))
        return function(x)

    assert rd.grad(lambda x: rd.vmap(lambda c: scale(c, x))(rd.arange(3.0)).sum())(1.0) == 6


def test_a_rule_that_is_not_linear_is_not_transposed():
    def solve(b):
        return rd.while_loop(lambda x: abs(b - 0.5 * x) > 1e-12, lambda x: b + 0.5 * x, 0 * b)

    function = rd.custom_jvp(solve)
    function.defjvp(lambda primals, tangents: (function(primals[0]), solve(tangents[0])))
    assert_allclose(rd.jvp(function, (1.0,), (1.0,))[1], 2)
    with pytest.raises(TypeError, match="linear"):
        rd.grad(function)(1.0)


def test_a_length_that_is_the_same_for_every_element_leaves_a_map():
    rows = np.arange(12.0).reshape(3, 4)
    assert_array_equal(rd.jit(lambda x, k: rd.vmap(lambda row: row[:k])(x))(rows, 2), rows[:, :2])


@pytest.mark.parametrize("trips", [0, 2])
def test_nested_loops_rebuild_their_carries_from_pieces(trips):
    def run(xp, loop, a, b, trips):
        def shift(i, a):
            return xp.concatenate([a[i:] * 0.9, xp.sin(b[:i] + a[:i])])

        return loop(0, 3, lambda _, a: loop(0, trips, shift, a), a)

    def host(start, stop, body, carry):
        for i in range(start, stop):
            carry = body(i, carry)
        return carry

    a, b = np.linspace(0, 1, 70), np.linspace(2, 3, 70)
    found = rd.jit(lambda *arguments: run(rd, rd.fori_loop, *arguments))(a, b, trips)
    assert_allclose(found, run(np, host, a, b, trips))


def test_the_gradient_of_a_carry_that_restarts_from_a_captured_array():
    def function(a, b, trips):
        def restart(i, _):
            return rd.fori_loop(0, 2, lambda j, a: a.at[i : i + 2].set(b[1:3]), b)

        return rd.fori_loop(0, trips, restart, a).sum()

    by_a, by_b = rd.jit(rd.grad(function, argnums=(0, 1)))(np.ones(70), np.ones(70), 2)
    assert_array_equal(by_a, np.zeros(70))
    assert_array_equal(by_b, np.ones(70))


def test_a_choice_between_an_array_and_its_update_is_made_in_place():
    @rd.jit
    def mark(x):
        return rd.fori_loop(0, 1000, lambda i, x: rd.where(i % 3 == 0, x.at[i].set(-x[i]), x), x)

    x = np.arange(1000.0)
    assert_array_equal(mark(x), np.where(np.arange(1000) % 3 == 0, -x, x))
    assert mark.compile(x).report.flops < 100 * len(x)


@pytest.mark.parametrize("dtype", [np.uint8, np.int32])
def test_a_long_scatter_into_a_small_table_counts_every_index(dtype):
    values = np.random.default_rng(0).integers(0, 256, 1_000_003).astype(dtype)
    count = rd.jit(lambda x: rd.zeros(256, dtype=rd.int32).at[x].add(1))
    assert_array_equal(count(values), np.bincount(values))
    with pytest.raises(IndexError, match="256"):
        count(np.append(values, 256).astype(np.int32))


@pytest.mark.parametrize("weight", [np.inf, np.nan, 2.0])
def test_a_weight_that_is_not_finite_spoils_only_the_inputs_that_it_meets(weight):
    kernel = rd.asarray([[[weight, 1.0]]])
    slope = rd.jit(rd.grad(lambda x, kernel: rd.conv(x, kernel).sum()))(rd.ones((1, 1, 4)), kernel)
    np.testing.assert_array_equal(slope, [[[weight, weight + 1, weight + 1, 1]]])


@pytest.mark.parametrize("length", [2, 100])
def test_a_running_sum_keeps_negative_zeros(length):
    def twice(x):
        return rd.fori_loop(0, 2, lambda _, x: rd.cumsum(x), x)

    for function in (rd.cumsum, rd.jit(twice)):
        assert np.signbit(np.asarray(function(rd.asarray(np.full(length, -0.0))))).all()


def test_a_pooling_window_names_its_axes():
    with pytest.raises(TypeError, match="an entry for each pooled axis"):
        rd.nn.max_pool(rd.ones((1, 1, 4, 4)), 2)


def report(function, *arguments):
    return rd.jit(function).compile(*arguments).report


def test_a_history_is_not_packed_for_one_of_its_rows():
    def step(i, history):
        apart = history[i][:, None] - history[i][None]
        return history.at[i + 1].set(history[i] * rd.exp(-(apart**2).sum(-1)).mean(1)[:, None])

    found = report(lambda x: rd.fori_loop(0, 999, step, x), np.ones((1000, 64, 3), np.float32))
    assert "[1000, 64, 3], packs" not in str(found)


def test_the_products_taken_out_of_a_loop_share_one_budget():
    def run(weights, xs):
        def step(state, x):
            for weight in weights:
                state = rd.tanh(state + x @ weight)
            return state, None

        return rd.scan(step, rd.zeros((8, 128), rd.float32), xs)[0]

    weights = [np.ones((16, 128), np.float32) for _ in range(24)]
    assert report(run, weights, np.ones((16000, 8, 16), np.float32)).scratch_bytes < 140e6


def test_padded_temporaries_in_a_loop_share_memory():
    def step(_, x):
        for _ in range(12):
            y = rd.pad(x / rd.abs(x).max(), 1)
            x = y[2:, 1:-1] + y[:-2, 1:-1] + y[1:-1, 2:] + y[1:-1, :-2]
        return x

    x = np.ones((1000, 1000), np.float32)
    assert report(lambda x: rd.fori_loop(0, 2, step, x), x).scratch_bytes < 6 * x.nbytes


def test_a_sweep_does_not_make_many_whole_temporaries():
    def step(_, x):
        y = x
        for _ in range(10):
            y = rd.tanh(y)
            y = y[2:] + y[:-2]
        return x.at[10:-10].set(y)

    x = np.ones((32000, 256), np.float32)
    assert report(lambda x: rd.fori_loop(0, 9, step, x), x).scratch_bytes < 3 * x.nbytes


def test_values_are_not_computed_twice_where_bands_already_save_their_memory():
    def loss(weights, x):
        for weight in weights:
            x = rd.tanh(x @ weight)
        return rd.sum(x * x)

    weights = [np.ones((64, 64), np.float32) for _ in range(5)]
    assert report(rd.grad(loss), weights, np.ones((160_000, 64), np.float32)).scratch_bytes < 60e6


@pytest.mark.parametrize("exponent", [-16, -12, -3, -2.5, -1.5, 2.5, 5, 6, 7.5, 15, 16])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_constant_powers_are_within_two_units_whatever_their_neighbours(exponent, dtype):
    rng, tiny = np.random.default_rng(0), np.finfo(dtype).tiny
    special = [0, -0.0, np.inf, -np.inf, np.nan, 1, -1, -2.5, tiny, 1 / tiny]
    span = 1.2 * np.log2(1 / tiny) / abs(exponent)
    x = np.concatenate([special, 2 ** rng.uniform(-span, span, 5000), rng.uniform(1, 2, 5000)])
    x = x.astype(dtype)
    power = rd.jit(lambda x: x**exponent)
    with np.errstate(all="ignore"):
        exact = np.power(x.astype(np.longdouble), np.longdouble(exponent))
        rounded, found = exact.astype(dtype), np.asarray(power(x))
        is_ordinary = np.isfinite(rounded) & (rounded != 0)
        error = abs(found - exact) / np.spacing(abs(rounded))
    assert error[is_ordinary].max() <= 2
    assert_array_equal(found[~is_ordinary], rounded[~is_ordinary])
    order = rng.permutation(len(x))
    assert_array_equal(power(x[order]), found[order])


def test_a_gather_of_sliding_windows_is_a_view():
    x, starts = np.arange(300.0) % 17, np.arange(0, 280, 2)[:, None]
    windows = rd.jit(lambda x: x[rd.arange(0, 280, 2)[:, None] + rd.arange(20)].max(1))
    assert_array_equal(windows(x), x[starts + np.arange(20)].max(1))
    assert "gather" not in str(windows.compile(x).report)


def test_the_gradient_of_a_long_convolution_takes_little_memory():
    x, kernel = np.ones((1, 1, 1 << 18), np.float32), np.ones((1, 1, 4001), np.float32)
    slope = rd.grad(lambda x, kernel: (rd.conv(x, kernel) ** 2).sum())
    assert report(slope, x, kernel).scratch_bytes < 8 * x.nbytes


def test_an_infinite_weight_makes_no_nan_on_the_way_to_a_gradient():
    kernel = np.ones((2, 1, 2, 3))
    kernel[1, 0, 1, 2] = np.inf
    with rd.debug.check_nans():
        slope = np.asarray(rd.grad(lambda x: rd.conv(x, kernel).sum())(rd.ones((1, 1, 6, 9))))
    expected = np.zeros((6, 9))
    for row, column in np.ndindex(2, 3):
        expected[row : row + 5, column : column + 7] += kernel[:, 0, row, column].sum()
    assert_array_equal(slope[0, 0], expected)


def test_a_broadcast_of_rolled_rows_is_not_stored():
    x = np.ones(8192, np.float32)
    nearest = report(lambda x, y: abs(rd.roll(x, 1)[None, :] - y[:, None]).min(0), x, x)
    assert nearest.scratch_bytes < 1e6


def test_vmap_of_a_custom_rule_that_captures_an_element():
    def both(w, c):
        f = rd.custom_vjp(lambda w: (w * rd.stop_gradient(c), w * 2))
        f.defvjp(lambda w: ((w, w), None), lambda _, given: (given[0] + 2 * given[1],))
        return sum(f(w))

    assert float(rd.grad(lambda w: rd.sum(rd.vmap(lambda c: both(w, c))(np.ones(3))))(1.0)) == 9


def test_a_running_products_derivative_takes_memory_by_its_length():
    slopes = rd.grad(lambda x: rd.sum(rd.cumulative_prod(x)))
    slopes = rd.jit(slopes, dynamic_axes={0: {0: rd.Dimension("n", max=2**40)}})
    assert slopes(np.array([1.0, 2, 3])).tolist() == [9, 4, 2]


def test_an_infinite_first_factor_has_a_finite_tangent():
    x, tangent = np.array([np.inf, 1, 2]), np.array([1.0, 0, 0])
    assert float(rd.jvp(rd.cumulative_prod, (x,), (tangent,))[1][0]) == 1


def test_a_map_over_no_elements_checks_nothing():
    shifted = rd.jit(
        lambda x, table, k: rd.vmap(lambda cell: cell + table[k])(x),
        dynamic_axes={0: {0: rd.Dimension("n", min=0, max=9)}},
    )
    assert shifted(np.zeros(0), np.ones(3), 7).shape == (0,)
    assert shifted(np.zeros(2), np.ones(3), 2).tolist() == [1, 1]


def test_more_ties_than_a_half_float_can_count_share_a_maximum():
    x = np.zeros(70_000, np.float16)
    assert float(rd.grad(rd.max)(x)[0]) == np.float16(1 / 70_000)
    assert float(rd.jvp(rd.max, (x,), (x + 1,))[1]) == 1


def test_equal_eager_programs_blame_their_own_lines():
    messages = set()
    for root in (
        lambda x: rd.sqrt(x),
        lambda x: rd.sqrt(x),
    ):
        with rd.debug.check_nans(), pytest.raises(ValueError, match="sqrt") as caught:
            float(rd.grad(root)(rd.asarray(-1.0)))
        messages.add(str(caught.value))
    assert len(messages) == 2


def test_loops_in_turn_share_their_second_buffer():
    def run(x):
        for _ in range(12):
            x = rd.fori_loop(0, 21, lambda _, x: x[::-1] + 1, x)
        return x

    x = np.arange(100_000.0)
    compiled = rd.jit(run).compile(x)
    assert compiled.report.scratch_bytes < 2.1 * x.nbytes
    np.testing.assert_array_equal(compiled(x), x + 12 * 21)


def test_a_cell_of_deeply_nested_concatenations_is_found():
    def first(x):
        y = x
        for _ in range(20_000):
            y = rd.concat([y, x])
        return y[0]

    assert float(rd.jit(first)(np.array([7.0, 8.0]))) == 7


@pytest.mark.parametrize("is_ragged", [False, True])
def test_what_all_elements_share_is_right_when_there_are_none(is_ragged):
    def both(x, n, w, i):
        def element(row):
            return (w[: row[0].astype(int)].sum() if is_ragged else row.sum()) * w[i], w.sum()

        return rd.vmap(element, out_axes=(0, None))(x[:n])

    w = np.array([10.0, 20, 30])
    for n, i in (0, 7), (2, 1):
        each, shared = rd.jit(both)(np.ones((4, 10)), n, w, i)
        assert (each.tolist(), float(shared)) == ([200] * n, 60)


def test_a_batch_that_may_be_empty_is_still_one_product():
    product = rd.jit(lambda x, n, w, i: rd.vmap(lambda row: row @ w[i])(x[:n]))
    arguments = np.ones((200, 64)), 100, np.ones((3, 64, 64)), 1
    assert "tiled" in str(product.compile(*arguments).report)
    assert_array_equal(product(*arguments), np.full((100, 64), 64))


def test_an_archive_whose_length_looks_like_a_signature_loads(tmp_path):
    np.savez(tmp_path / "zeros.npz", a=np.zeros(4_204_890))
    assert rd.load(tmp_path / "zeros.npz")["a"].shape == (4_204_890,)


@pytest.mark.parametrize("element", [lambda w, k: w.at[k].set(1.0), lambda w, k: w[k] @ w[k]])
def test_a_shared_result_keeps_the_check_of_its_index(element):
    function = rd.jit(lambda x, w, n, k: rd.vmap(lambda _: element(w, k))(x[:n]))
    x, w = np.ones((4, 3)), np.ones((5, 100))
    assert_array_equal(function(x, w, 2, 1)[1], element(rd.asarray(w), 1))
    with pytest.raises(IndexError):
        function(x, w, 2, 10**9)


def test_a_check_inside_a_call_needs_an_element():
    function = rd.jit(lambda x, w, n, k: rd.vmap(rd.checkpoint(lambda row: row * w[k]))(x[:n]))
    assert function(np.ones((4, 3)), np.ones(5), 0, 9).shape == (0, 3)


def test_a_checked_shared_result_of_an_empty_ragged_map():
    def shared(x, n, w, k):
        each = rd.vmap(lambda row: (w[: row[0]].sum(), w[k]), out_axes=(0, None))
        return each(x[:n])[1]

    function, x, w = rd.jit(shared), np.ones((4, 3), int), np.arange(5.0)
    assert [float(function(x, n, w, 3)) for n in (0, 2)] == [3, 3]
    with pytest.raises(IndexError):
        function(x, 0, w, 10**9)


def test_a_map_without_elements_gives_a_shared_result_or_an_error():
    def shared(function, axis=None):
        return lambda x, w, k: rd.vmap(lambda i: function(i, w, k), out_axes=axis)(x)

    def dynamic(function):
        return rd.jit(function, dynamic_axes={0: {0: rd.Dimension("n", min=0, max=9)}})

    def beside_a_varying_carry(i, w, _):
        return rd.fori_loop(0, 3, lambda _, c: (c[0] + i, c[1] + w[1]), (i, w[2]))[1]

    none, two, w = np.zeros(0, int), np.ones(2, int), np.arange(5.0)
    for compile in rd.jit, dynamic:
        assert float(compile(shared(lambda i, w, k: w.sum() + k))(none, w, 3)) == 13
        assert int(compile(lambda x: rd.vmap(lambda _: x.sum(), out_axes=None)(x))(none)) == 0
        assert compile(shared(lambda i, w, k: w[k], 0))(none, w, 99).shape == (0,)
        assert float(compile(shared(beside_a_varying_carry))(two, w, 0)) == 5
        with pytest.raises(ValueError, match="needs an element"):
            compile(shared(beside_a_varying_carry))(none, w, 0)
        assert float(compile(shared(lambda i, w, k: w[k] + w[:k].sum()))(none, w, 3)) == 6
        with pytest.raises(IndexError):
            compile(shared(lambda i, w, k: w[k]))(none, w, 10**9)
    assert rd.hessian(lambda x: rd.cumprod(x).sum())(np.zeros(0)).shape == (0, 0)


def test_the_tangent_of_a_running_product_overflows_only_where_it_is_large():
    for x, tangent, expected in [
        ([0, 1e30, 1e30], [0, 1, 0], [0, 0, 0]),
        ([1e-30, 1e30, 1e30], [1e-30, 0, 0], [1e-30, 1, 1e30]),
    ]:
        found = rd.jvp(rd.cumulative_prod, (np.float32(x),), (np.float32(tangent),))[1]
        assert_allclose(found, expected, rtol=1e-6)


@pytest.mark.parametrize("phase", [1, 1j])
def test_a_subnormal_pivot_is_divided_by(phase):
    matrix = np.array([[1, 1, 0], [0, 1e-311, 1], [0, 1e-310, 0]]) * phase
    sign, logarithm = rd.linalg.slogdet(matrix)
    assert_allclose([complex(sign), float(logarithm)], [-(phase**3), np.log(1e-310)])
    tiny = np.array([[2, 1], [0, 4]]) * phase * 2.0**-1030
    assert_allclose(rd.linalg.solve(tiny, tiny.sum(1)), [1, 1])


def test_a_variance_without_freedom_is_nan():
    assert all(np.isnan(float(rd.var(np.arange(3.0), correction=more))) for more in (3, 4.5))


def test_one_array_is_loaded_as_its_model_is_split(tmp_path):
    like = rd.shard(rd.arange(5.0), rd.Mesh(["cpu", "cpu:1"]), 0, lengths=[1, 4])
    rd.save(tmp_path / "x.npy", like)
    found = rd.load(tmp_path / "x.npy", like)
    assert (rd.sharding(found), found.tolist()) == (rd.sharding(like), like.tolist())


@pytest.mark.parametrize("dtype", [rd.float16, rd.bfloat16])
@pytest.mark.parametrize("running", [rd.cumulative_prod, rd.cummax])
def test_a_scans_derivative_counts_beyond_16_bits(running, dtype):
    x = rd.ones(4096, dtype=dtype).at[0].set(2)
    assert float(rd.grad(lambda x: running(x).astype(rd.float32).sum())(x)[0]) == 4096


def test_hoisting_keeps_the_results_of_a_region_with_it():
    def repeated(u, trips):
        return rd.fori_loop(
            0, trips, lambda i, c: c + (rd.checkpoint(lambda u: u)(u) * i).sum(), 0.0
        )

    def mapped(x, w, k):
        def element(i):
            first, second = rd.checkpoint(lambda w: (w[0] * w[1], w[2] * w[3]))(w)
            return first, second * w[k] * i

        first, each = rd.vmap(element, out_axes=(None, 0))(x)
        return first + each.sum()

    axes = {0: {0: rd.Dimension("n", min=0, max=9)}}
    assert rd.jit(rd.grad(repeated), dynamic_axes=axes)(np.ones(2), 3).tolist() == [3, 3]
    slopes = rd.jit(rd.grad(mapped, 1), dynamic_axes=axes)(np.array([1.0, 2]), np.arange(5.0), 2)
    assert slopes.tolist() == [1, 0, 36, 12, 0]


def test_an_integer_has_no_negative_powers():
    for power in [
        lambda: rd.asarray([10, 2]) ** -1,
        lambda: 10 ** rd.arange(-2, 2),
        lambda: rd.jit(lambda x: rd.pow(x, -2))(2),
        lambda: rd.fori_loop(0, 4, lambda i, total: total + 2**-i, 0.0),
    ]:
        with pytest.raises(ValueError, match="no negative powers"):
            power().tolist()
    assert int(rd.fori_loop(0, 4, lambda i, total: total + 2**i + i**2, 0)) == 29
    assert rd.vmap(lambda n: 2**n)(rd.arange(3)).tolist() == [1, 2, 4]


def test_a_later_nan_leaves_the_slope_of_a_running_maximum():
    assert rd.grad(lambda x: rd.cummax(x)[1])(np.array([2, 3, 4, np.nan])).tolist() == [0, 1, 0, 0]


def test_a_double_is_rounded_to_a_half_once():
    x = np.array([1 + 2**-11 + 2**-30, 65519.999, 1 + 2**-11, -(2**-25) - 2**-60, np.nan, np.inf])
    assert_array_equal(rd.asarray(x).astype(rd.float16), x.astype(np.float16))
