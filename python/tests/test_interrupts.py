"""Ctrl-C in a loop that would not end."""

import pytest
from processes import run_alone

# The signal comes from another thread, which can run only if the loop has released the lock.
RUNAWAY = """
import os, signal, threading
import numpy as np
import raddle as rd

def settle(x):
    return rd.while_loop(lambda x: x != 0, lambda x: x * 3 % 1_000_003, x)

def wander(x):
    return rd.fori_loop(0, 10**12, lambda i, x: rd.sin(x) + 1, x)

x = {argument}
run = rd.jit({function}).compile(x)
# A shell starts a job in the background with the signal ignored, and Python leaves it so.
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
    run(x)
except KeyboardInterrupt:
    print({afterwards})
"""


@pytest.mark.parametrize(
    ("function", "argument"),
    [
        ("settle", "rd.asarray(1)"),
        ("rd.vmap(settle)", "rd.asarray(np.arange(100_000))"),
        # Only the last element runs away, so the calling thread is likely to be waiting for another.
        ("rd.vmap(settle)", "rd.asarray(np.arange(4_000_000) // 3_999_999)"),
    ],
)
def test_ctrl_c_stops_a_runaway_loop(function, argument):
    script = RUNAWAY.format(function=function, argument=argument, afterwards="run(0 * x).sum()")
    assert run_alone(script, threads=2) == "0\n"


def test_ctrl_c_stops_every_member_of_a_mesh():
    argument = "rd.shard(rd.ones(8), rd.Mesh(['cpu', 'cpu:1']), 0)"
    script = RUNAWAY.format(function="wander", argument=argument, afterwards="x.sum().item()")
    assert run_alone(script) == "8.0\n"
