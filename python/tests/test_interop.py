"""Python and C functions inside compiled code."""

import ctypes
import ctypes.util

import numpy as np
import pytest
import raddle as rd
from processes import run_alone

LIBM = ctypes.CDLL(ctypes.util.find_library("m"))
SCALAR = rd.ShapeDtypeStruct((), rd.float64)


def declared(name, result, *parameters):
    function = LIBM[name]
    function.restype, function.argtypes = result, parameters
    return function


def test_a_callback_takes_and_gives_trees() -> None:
    def host(pair, *, scale):
        assert isinstance(scale, np.ndarray) and not pair[0].flags.writeable
        return {"sum": (pair[0] + pair[1]) * scale, "rank": pair[0].ndim}

    def call(x):
        like = {"sum": x, "rank": rd.ShapeDtypeStruct((), "int32")}
        return rd.pure_callback(host, like, (x, x), scale=2, vmap_method="sequential")

    x = rd.asarray([[1j, 2], [3, 4]], dtype=rd.complex64)
    for function, rank in [(call, 2), (rd.jit(call), 2), (rd.vmap(call), [1, 1])]:
        found = function(x)
        assert rd.array_equal(found["sum"], 4 * x) and found["sum"].dtype == rd.complex64
        assert found["rank"].tolist() == rank
    assert rd.jit(lambda: rd.pure_callback(lambda: 1.5, SCALAR))().item() == 1.5
    assert rd.pure_callback(np.sum, SCALAR, rd.zeros(0)).item() == 0


def test_loops_and_branches_call_only_what_they_reach() -> None:
    def step(i, total):
        return total + rd.cond(i > 0, lambda: rd.pure_callback(inverse, SCALAR, i), lambda: 0.0)

    def inverse(i):
        return 1 / int(i)

    assert rd.fori_loop(0, 3, step, 0.0).item() == 1.5


def test_closures_share_no_code() -> None:
    assert [rd.pure_callback(lambda k=k: k, SCALAR).item() for k in range(3)] == [0, 1, 2]


def test_derivatives_come_from_custom_rules() -> None:
    calls = []

    def host(x):
        calls.append(x)
        return np.exp(x)

    @rd.custom_vjp
    def exp(x):
        return rd.pure_callback(host, x, x)

    exp.defvjp(lambda x: (exp(x), exp(x)), lambda y, cotangent: (y * cotangent,))
    assert rd.allclose(rd.value_and_grad(exp)(1.0), [rd.e, rd.e])
    assert len(calls) == 1
    with pytest.raises(TypeError, match="`host` has no derivative"):
        rd.grad(exp.fun)(1.0)


@pytest.mark.parametrize(
    ("result", "message"),
    [(np.ones(3), r"shape \[3\], not \[\]"), (1j, "complex128"), ((1, 2), "trees differ")],
)
def test_a_result_that_does_not_fit_is_an_error(result, message) -> None:
    with pytest.raises(ValueError, match=message):
        rd.pure_callback(lambda: result, SCALAR)


def test_the_exception_itself_is_raised() -> None:
    exception = KeyError("mine")

    def host(x):
        raise exception

    def call(x):
        return rd.pure_callback(host, x, x)

    for function in [call, rd.jit(call), lambda x: rd.fori_loop(0, 3, lambda _, x: call(x), x)]:
        with pytest.raises(KeyError) as caught:
            function(rd.ones(2))
        assert caught.value is exception and caught.traceback[-1].name == "host"


@pytest.mark.skipif(rd.zeros(1).device != "cpu", reason="a GPU's host runs callbacks on one thread")
def test_workers_take_the_lock_call_raddle_and_raise() -> None:
    script = """
import threading, raddle as rd
has_help = threading.Event()
def host(x):
    # Otherwise the caller could take every element before a worker wakes.
    if threading.current_thread() is threading.main_thread():
        has_help.wait()
    else:
        has_help.set()
        if fails:
            raise ZeroDivisionError
    return rd.jit(lambda x: rd.pure_callback(abs, x, x) + 1)(x)
each, fails = rd.jit(rd.vmap(lambda x: rd.pure_callback(host, x, x))), False
assert each(-rd.arange(64)).tolist() == [*range(1, 65)]
fails = True
has_help.clear()
try:
    each(rd.arange(64))
except ZeroDivisionError:
    print("raised")
"""
    assert run_alone(script, threads=3) == "raised\n"


def test_a_fork_does_not_wait_for_a_callback() -> None:
    script = """
import os, threading, raddle as rd
inside, forked = threading.Event(), threading.Event()
def host(x):
    inside.set(), forked.wait()
    return x
thread = threading.Thread(target=rd.pure_callback, args=(host, rd.ones(1), rd.ones(1)))
thread.start(), inside.wait()
if os.fork() == 0:
    os._exit(0)
forked.set(), thread.join()
print(os.wait()[1])
"""
    assert run_alone(script, threads=3) == "0\n"


def test_a_c_function_is_mapped_and_differentiated() -> None:
    ldexp = declared("ldexp", ctypes.c_double, ctypes.c_double, ctypes.c_int)
    scaled = rd.c_function(ldexp, derivative=lambda x, n: (2.0**n, 0))

    def series(x):
        return rd.fori_loop(0, 4, lambda i, total: total + scaled(x, i), 0.0)

    assert [x.item() for x in rd.jit(rd.value_and_grad(series))(0.5)] == [7.5, 15]
    root = rd.c_function(declared("cbrtf", ctypes.c_float, ctypes.c_float))
    assert root([8, 64]).tolist() == [2, 4] and root(8).dtype == rd.float32
    with pytest.raises(TypeError, match="`cbrtf` has no derivative"):
        rd.grad(root)(1.0)
    with pytest.raises(ZeroDivisionError):
        rd.grad(rd.c_function(ldexp, derivative=lambda x, n: 1 / 0))(1.0, 1)


def test_a_c_function_runs_without_the_lock() -> None:
    address = ctypes.cast(ctypes.pythonapi.PyGILState_Check, ctypes.c_void_p).value
    holds_the_lock = rd.c_function(ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int)(address))
    assert rd.jit(holds_the_lock)(0).item() == holds_the_lock(0).item() == 0


@pytest.mark.parametrize(
    "function",
    [
        abs,
        LIBM["sin"],
        declared("frexp", ctypes.c_double, ctypes.c_double, ctypes.POINTER(ctypes.c_int)),
        declared("sinl", ctypes.c_longdouble, ctypes.c_longdouble),
        ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(),
        ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_int)(abs),
        ctypes.CFUNCTYPE(*[ctypes.c_int] * 8)(max),
    ],
)
def test_a_pointer_that_cannot_be_called_is_refused(function) -> None:
    with pytest.raises(TypeError):
        rd.c_function(function)


def test_numba_functions_take_scalars_or_arrays() -> None:
    numba = pytest.importorskip("numba")
    assert rd.c_function(numba.cfunc("f8(f8, i8)")(lambda x, n: x * n))(1.5, 2).item() == 3
    table = numba.types.CPointer(numba.types.CPointer(numba.float64))

    @numba.cfunc(numba.int32(table, table))
    def product(operands, results):
        results[0][0] = operands[0][0] * operands[0][1]
        return 0

    assert rd.pure_callback(product, SCALAR, rd.asarray([2.0, 3.0])).item() == 6


def test_cffi_functions_are_taken() -> None:
    ffi = pytest.importorskip("cffi").FFI()
    ffi.cdef("double ldexp(double, int);")
    library = ffi.dlopen(LIBM._name)
    assert rd.c_function(library.ldexp)(3.0, -1).item() == 1.5


def test_an_integer_that_does_not_fit_is_an_error() -> None:
    kind = rd.ShapeDtypeStruct((1,), rd.int8)
    assert rd.pure_callback(lambda x: x * 100, kind, rd.asarray([-1])).tolist() == [-100]
    with pytest.raises(ValueError, match="does not fit in i8"):
        rd.pure_callback(lambda x: x * 100, kind, rd.asarray([3])).tolist()
