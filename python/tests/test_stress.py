"""Limits and long runs. `RADDLE_STRESS=1` gives them their full sizes, which take minutes and 10 GB.

Those that measure a process, or cap its memory, run in one of their own.
"""

import functools
import os
import resource
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import raddle as rd

IS_FULL = bool(os.environ.get("RADDLE_STRESS"))
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="they read /proc")
only_in_full = pytest.mark.skipif(not IS_FULL, reason="RADDLE_STRESS is not set")


def alone(test):
    @functools.wraps(test)
    def spawn():
        code = f"import {Path(__file__).stem} as tests; tests.{test.__name__}.__wrapped__()"
        paths = os.pathsep.join([str(Path(__file__).parent), *sys.path])
        command = [sys.executable, "-c", code]
        subprocess.run(command, env=os.environ | {"PYTHONPATH": paths}, check=True, timeout=900)

    return spawn


def status(name):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(name + ":"))


def footprint():
    mappings = len(Path("/proc/self/maps").read_text().splitlines())
    return {"KiB": status("VmRSS"), "mappings": mappings, "threads": status("Threads")}


def cap_memory(more_bytes):
    limit = status("VmSize") * 1024 + more_bytes
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))


def assert_flat(step, count, warm_up):
    for number in range(warm_up):
        step(number)
    before = footprint()
    for number in range(warm_up, warm_up + count):
        step(number)
    after = footprint()
    print(f"{count} times: {before} -> {after}")
    assert after["KiB"] <= before["KiB"] * 1.05 + 2048
    assert after["mappings"] <= before["mappings"] + 64
    assert after["threads"] == before["threads"]


@alone
def test_calls_leave_the_process_flat():
    step = rd.jit(lambda x, rate: (x - rate * x, x.sum()))
    pick = rd.jit(lambda x, i: x[i])
    small, large = rd.ones(100), rd.ones(300_000)

    def call(number):
        assert float(step(large if number % 1000 == 0 else small, number * 0.5)[1]) >= 100
        assert float(small[number % 100] * number) == number
        if number % 100 == 0:
            with pytest.raises(IndexError):
                pick(small, 100 + number)

    assert_flat(call, 1_000_000 if IS_FULL else 20_000, warm_up=2000)


@alone
def test_distinct_shapes_leave_the_process_flat():
    total = rd.jit(lambda x: (x * 2).sum())

    def call(number):
        # Scattered, so that the code that is cached at the end is like that at the start.
        rows, columns = divmod(number * 7919 % 102_400, 320)
        x = rd.asarray(np.ones((rows + 1, columns + 1), np.int8))
        assert int(total(x) if number % 2 else x.sum() * 2) == 2 * x.size

    assert_flat(call, 100_000 if IS_FULL else 600, warm_up=2400 if IS_FULL else 1100)


def smooth(x, steps):
    return rd.fori_loop(0, steps, lambda _, x: (x + x[::-1]) * 0.5 + 1, x).sum()


@alone
def test_sixteen_threads_share_a_function():
    function, barrier = rd.jit(smooth), threading.Barrier(16)

    def work(thread):
        barrier.wait()
        for call in range(3000 if IS_FULL else 60):
            count, steps = (10, 1000, 100_000)[call % 3], call % 7
            assert float(function(rd.full(count, float(thread)), steps)) == count * (thread + steps)

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(work, range(16)))


@alone
def test_a_child_forked_while_other_threads_call_works():
    function, is_done = rd.jit(smooth), threading.Event()

    def work(count):
        assert float(function(rd.zeros(count), 2)) == 2 * count

    def keep_busy():
        while not is_done.is_set():
            work(400_000)

    work(400_000)
    with ThreadPoolExecutor(3) as pool:
        try:
            busy = [pool.submit(keep_busy) for _ in range(3)]
            for _ in range(1000 if IS_FULL else 30):
                if (child := os.fork()) == 0:
                    signal.alarm(60)
                    try:
                        work(400_000)
                        work(300_000)
                        os._exit(0)
                    finally:
                        os._exit(1)
                assert os.waitpid(child, 0)[1] == 0
        finally:
            is_done.set()
    assert [future.result() for future in busy] == [None] * 3


@alone
def test_an_allocation_that_cannot_be_met_is_an_error():
    x = rd.arange(1 << 20)
    assert int(x.sum()) > 0
    cap_memory(512 << 20)
    for attempt in [
        lambda: rd.ones(1 << 28),
        lambda: rd.sort(rd.tile(x, 256))[0],
        lambda: rd.jit(lambda x, n: rd.cumulative_sum(rd.tile(x, 256)[:n]))(x, 1 << 28),
        lambda: rd.grad(lambda y: rd.fori_loop(0, 1 << 30, lambda _, y: rd.sin(y), y))(1.0),
        lambda: rd.linalg.inv(rd.eye(5500)),
        lambda: rd.fft.fft(rd.ones(14_000_029)),
        lambda: rd.broadcast_to(x, (256, 1 << 20)).tolist(),
        lambda: rd.asarray(np.broadcast_to(np.ones(1), 1 << 28)),
    ]:
        with pytest.raises(MemoryError):
            rd.block_until_ready(attempt())
    # What lies idle is given back before anything is refused.
    for count in 28_000_000, 18_000_000, 37_000_000:
        assert float(rd.block_until_ready(rd.ones(count))[-1]) == 1


@only_in_full
@alone
def test_arrays_of_over_two_to_the_32_elements():
    count = (1 << 32) + 1000
    x = rd.jit(lambda: (rd.arange(count) % 251).astype(rd.uint8))()
    rounds, left = divmod(count, 251)
    assert int(x.sum()) == rounds * 250 * 251 // 2 + left * (left - 1) // 2
    places = np.array([0, (1 << 31) + 5, (1 << 32) + 7, count - 1])
    assert x[places].tolist() == (places % 251).tolist()
    assert int(x[::-1][3]) == (count - 4) % 251
    x = rd.jit(lambda x, at: x.at[at].set(255), donate_argnums=0)(x, places[2:])
    assert int(x.argmax()) == places[2]
    rows = x.reshape(8, -1)
    assert rows.max(1).tolist() == [250] * 7 + [255]
    assert int(rows.T[-1, -1]) == 255
    assert int((rows.max(0) == 255).sum()) == 2
    assert int(rd.jit(lambda: rd.zeros(256, rd.int64).at[x].add(1))().sum()) == count
    running = rd.block_until_ready(rd.cummax(x))
    assert running[places[2] + np.array([-1, 1])].tolist() == [250, 255]


def chain(x, count):
    for _ in range(count // 2):
        x = x * 3 + 1
    return x


@alone
def test_a_long_chain_needs_little_stack():
    count = 1_000_000 if IS_FULL else 20_000
    expected = (pow(3, count // 2, 1 << 33) - 1) // 2 % (1 << 32)

    def work():
        x = rd.zeros(20, rd.uint32)
        chain(x, count)
        assert chain(x, count).tolist() == [expected] * 20
        start = time.perf_counter()
        assert rd.jit(lambda x: chain(x, count))(x).tolist() == [expected] * 20
        print(f"{count} operations: {time.perf_counter() - start:.1f} s, {status('VmHWM')} KiB")

    threading.stack_size(1 << 19)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(work).result()


@only_in_full
@alone
def test_an_endless_function_is_refused():
    cap_memory(3 << 30)
    start = time.perf_counter()
    with pytest.raises(ValueError, match="more operations than the limit"):
        rd.jit(lambda x: chain(x, 1 << 40))(rd.ones(3))
    print(f"refused after {time.perf_counter() - start:.1f} s, {status('VmHWM')} KiB")


def branches(x, depth):
    return rd.cond(x > 0, lambda: branches(x - 1, depth - 1), lambda: x * 2) if depth else x


def loops(x, depth):
    return (
        rd.fori_loop(0, x.astype(int) % 2, lambda _, x: loops(x + 2, depth - 1), x) if depth else x
    )


@pytest.mark.parametrize(("nest", "expected"), [(branches, 73), (loops, 457)])
def test_nesting_works_up_to_its_limit(nest, expected):
    assert float(rd.jit(lambda x: nest(x, 128))(rd.asarray(201.0))) == expected
    with pytest.raises(ValueError, match="deeper than the limit, 128"):
        rd.jit(lambda x: nest(x, 10**6))(rd.asarray(201.0))


def test_vast_shapes_are_refused():
    with pytest.raises(ValueError, match="33 axes"):
        rd.zeros((1,) * 33)
    with pytest.raises(ValueError, match="2\\^48"):
        rd.zeros((1 << 24, 1 << 24, 2))
