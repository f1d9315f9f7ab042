import ctypes
import pickle
import threading

import cffi
import numba
import numpy as np
import pytest
from numba import types
from numpy.testing import assert_allclose

from conjgrad import Compiled, check_gradient, line_minimize, minimize
from surfaces import KINDS, assert_same_run

DOUBLES = types.CPointer(types.float64)
CENTRE = np.linspace(1, 2, 30)


@numba.cfunc(types.float64(types.int64, DOUBLES, DOUBLES, types.voidptr))
def machine_code(n, x, gradient, data):
    centre, value = numba.carray(data, n, np.float64), 0.0
    for i in range(n):
        miss = x[i] - centre[i]
        value += (i + 1) * miss**2 + miss**4
        gradient[i] = 2 * (i + 1) * miss + 4 * miss**3
        x[i] = np.nan  # against the signature's const, but harmless
    return value


def pointers():
    ffi = cffi.FFI()
    kind = "double (*)(int64_t, const double *, double *, void *)"
    return {
        "numba": (machine_code, CENTRE),
        "ctypes": (machine_code.ctypes, (ctypes.c_double * 30)(*CENTRE)),
        "ctypes pointer": (machine_code.ctypes, CENTRE.ctypes.data_as(ctypes.c_void_p)),
        "cffi": (ffi.cast(kind, machine_code.address), ffi.new("double[]", CENTRE.tolist())),
        "address": (machine_code, CENTRE.ctypes.data),
    }


@pytest.mark.parametrize("source", pointers())
@pytest.mark.parametrize("method", KINDS, ids=str)
def test_a_compiled_run_is_the_python_run(source, method):
    objective = Compiled(*pointers()[source])
    result = minimize(objective, np.zeros(30), method=method)
    assert result.success
    assert_allclose(result.x, CENTRE, rtol=1e-7)
    assert_same_run(result, minimize(lambda x: objective(x), np.zeros(30), jac=True, method=method))


def test_python_callbacks_work_beside_a_compiled_objective():
    states, weights = [], np.arange(1, 31).reshape(5, 6)
    result = minimize(
        Compiled(machine_code, CENTRE),
        np.zeros((5, 6), np.float32),
        preconditioner=lambda g: g / weights,
        callback=states.append,
    )
    assert result.success
    assert result.x.dtype == np.float64
    assert len(states) == result.nit < 30


def test_the_other_entry_points_take_a_compiled_objective():
    objective = Compiled(machine_code, CENTRE)
    assert check_gradient(objective, np.zeros(30), jac=True).ok
    assert line_minimize(objective, np.zeros(30), CENTRE).step == pytest.approx(1)


def test_the_gil_is_released():
    flags = np.zeros(2)

    # Waits, for a bounded time, for a Python thread to answer it.
    @numba.cfunc(types.float64(types.int64, DOUBLES, DOUBLES, DOUBLES))
    def handshake(n, x, gradient, shared):
        shared[0] = 1
        for _ in range(2000):
            sleep(1000)
            if shared[1]:
                break
        gradient[0] = 0
        return shared[1]

    def answer():
        while not flags[0]:
            pass
        flags[1] = 1

    thread = threading.Thread(target=answer)
    thread.start()
    result = minimize(Compiled(handshake, flags), [1.0], gtol=1)
    thread.join()
    assert result.fun == 1


sleep = ctypes.CDLL(None).usleep
sleep.argtypes = [ctypes.c_uint]


def test_bad_pointers_and_arguments_are_refused():
    with pytest.raises(TypeError, match="f must be a Numba cfunc"):
        Compiled(np.sum)
    singles = types.CPointer(types.float32)
    for wrong in (
        ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(abs),
        cffi.FFI().cast("float (*)(int64_t, double *, double *, void *)", 8),
        cffi.FFI().new("double *"),
        numba.cfunc(types.float64(types.int64, singles, singles, types.voidptr))(
            lambda n, x, g, d: 0
        ),
    ):
        with pytest.raises(TypeError, match="f must have the type"):
            Compiled(wrong)
    with pytest.raises(ValueError, match="null pointer"):
        Compiled(type(machine_code.ctypes)())
    with pytest.raises(ValueError, match="data must be C-contiguous"):
        Compiled(machine_code, CENTRE[::2])
    with pytest.raises(TypeError, match="data must be a NumPy array"):
        Compiled(machine_code, [1.0])
    with pytest.raises(ValueError, match="neither args nor a jac"):
        minimize(Compiled(machine_code, CENTRE), np.zeros(30), args=(1,))
    with pytest.raises(TypeError, match="does not pickle"):
        pickle.dumps(Compiled(machine_code, CENTRE))
