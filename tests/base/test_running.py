"""Threads, forks, signals, memory and saved state."""

import importlib.metadata
import os
import pickle
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl
from numpy.testing import assert_array_equal

import conjgrad
from conjgrad import CG, LBFGS, GradientDescent, Status, minimize
from conjgrad._base import checkpoints
from conjgrad._base.extension import ISA, core
from conjgrad._minimize.methods import as_method, for_core
from surfaces import FAST, KINDS, SLOW, assert_same_run, chain, rosenbrock

LARGE = 200_003
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
RESIDENT = """
        def resident(field):
            with open("/proc/self/status") as status:
                return next(int(line.split()[1]) * 1024 for line in status if field in line)
"""


def large_run(method="cg", dtype=np.float64, **options):
    x0 = np.zeros(LARGE, dtype)
    return minimize(chain(LARGE, 100), x0, jac=True, method=method, maxiter=12, **options)


@pytest.mark.parametrize("method", KINDS, ids=str)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_the_same_bits_at_any_thread_count(method, dtype):
    alone = large_run(method, dtype, threads=1)
    for threads in (2, 3, 16):
        assert_same_run(large_run(method, dtype, threads=threads), alone)


@linux_only
def test_the_default_thread_count(monkeypatch):
    cores = os.sched_getaffinity(0)
    for setting in ("", "9999", "0", "many", "1", "1,3"):
        monkeypatch.setenv("OMP_NUM_THREADS", setting)
        assert core.default_threads() == (1 if setting.startswith("1") else len(cores))
    monkeypatch.delenv("OMP_NUM_THREADS")
    os.sched_setaffinity(0, [min(cores)])
    try:
        assert core.default_threads() == 1
    finally:
        os.sched_setaffinity(0, cores)


@pytest.mark.parametrize("isa", ["baseline", ISA, "mmx"])
def test_the_instruction_set_can_be_chosen(run_python, isa):
    script = """
        try:
            from conjgrad._base.extension import ISA, core
            print(ISA, core.__name__)
        except (ImportError, ValueError) as error:
            print(error)
    """
    module = f"{isa} conjgrad._base.{isa.replace('512', '2')}._core"
    assert ("CONJGRAD_ISA is 'mmx'" if isa == "mmx" else module) in run_python(
        script, CONJGRAD_ISA=isa
    )


def run_until(steps, state, fun, jac, x0, method):
    options = {"method": for_core(as_method(method)), "maxiter": steps}
    minimizer = core.Minimizer(x0, (fun, jac, (), None), options, {})
    if state is None:
        minimizer.start()
    else:
        checkpoints.restore(minimizer, state, options["method"]["name"], x0)
    return minimizer.outcome(minimizer.run({})), checkpoints.save(minimizer)


@pytest.mark.parametrize(
    "method", [*FAST, *SLOW, GradientDescent(1e-3, 0.9, decay=0.1), "adam"], ids=str
)
@pytest.mark.parametrize(
    ("fun", "jac", "x0"),
    [
        (rosenbrock, True, np.linspace(-1, 0, 40)),
        (chain(150), True, np.zeros(150)),
        (chain(150, 1e4), True, np.zeros(150, np.float32)),
        (lambda x: rosenbrock(x)[0], None, np.linspace(-1, 0, 6)),
    ],
)
def test_k_steps_a_checkpoint_and_k_more_equal_2k_steps(method, fun, jac, x0):
    for k in (1, 2, 5, 6, 7, 8, 17):
        state = pickle.dumps(run_until(k, None, fun, jac, x0, method)[1])
        assert b"conjgrad" not in state
        resumed, _ = run_until(2 * k, pickle.loads(state), fun, jac, np.ones_like(x0), method)
        straight, _ = run_until(2 * k, None, fun, jac, x0, method)
        for name in ("x", "jac", "fun", "nit"):
            assert_array_equal(resumed[name], straight[name])


@pytest.mark.parametrize(
    ("method", "x0"),
    [
        ("sd", np.zeros(5)),
        (CG("hager-zhang"), np.zeros(5)),
        ("cg", np.zeros(6)),
        ("cg", np.zeros((5, 1))),
        ("cg", np.zeros(5, "f4")),
    ],
)
def test_a_state_from_another_run_is_refused(method, x0):
    _, state = run_until(3, None, rosenbrock, True, np.zeros(5), CG())
    with pytest.raises(ValueError, match="from another method or problem"):
        run_until(6, state, rosenbrock, True, x0, method)


def test_a_state_with_another_memory_is_refused():
    _, state = run_until(3, None, rosenbrock, True, np.zeros(5), LBFGS(7))
    with pytest.raises(ValueError, match="from another method or problem"):
        run_until(6, state, rosenbrock, True, np.zeros(5), LBFGS(2))


def test_runs_from_several_python_threads():
    alone = large_run()
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(lambda _: large_run(threads=2), range(4)):
            assert_same_run(result, alone)


def test_a_run_inside_a_callback():
    inner, alone = [], large_run()
    outer = large_run(callback=lambda state: state.nit == 3 and inner.append(large_run()))
    assert_same_run(outer, alone)
    assert_same_run(inner[0], alone)


def test_a_threaded_run_after_a_fork(run_python):
    script = """
        import os, signal
        from test_running import large_run
        before = large_run(threads=2)
        if (child := os.fork()) == 0:
            signal.alarm(60)
            os._exit(int((large_run(threads=2).x != before.x).any()))
        print(os.waitpid(child, 0)[1], (large_run(threads=2).x == before.x).all())
    """
    assert run_python(script) == "0 True"


@pytest.mark.measures_resources
def test_ctrl_c_in_a_compiled_loop(run_python):
    script = """
        import numpy as np
        from conjgrad import Compiled, GradientDescent, Status, minimize
        from interrupts import ctrl_c_delay
        from minimize.test_compiled import CENTRE, machine_code

        objective, x0 = Compiled(machine_code, CENTRE), np.zeros(30)
        endless = {"method": GradientDescent(1e-12), "maxiter": 1e12}
        delay = ctrl_c_delay(lambda: minimize(objective, x0, **endless))
        print(delay < 0.2, minimize(objective, x0).success)
    """
    assert run_python(script) == "True True"


@pytest.mark.parametrize("where", ["fun", "jac", "callback", "preconditioner"])
@pytest.mark.parametrize("error", [KeyError("mine"), KeyboardInterrupt(), MemoryError()])
def test_an_exception_reaches_the_caller_unchanged(where, error):
    options = {
        "fun": lambda x: rosenbrock(x)[0],
        "jac": lambda x: rosenbrock(x)[1],
        "callback": lambda state: None,
        "preconditioner": lambda g: g,
    }
    calls, sound = iter(range(100)), options[where]

    def failing(argument):
        if next(calls) == 4:
            raise error
        return sound(argument)

    with pytest.raises(type(error)) as caught:
        minimize(x0=np.zeros(5), **{**options, where: failing})
    assert caught.value is error


@linux_only
@pytest.mark.measures_resources
def test_too_little_memory(run_python):
    script = f"""
        import resource
        import numpy as np
        from conjgrad import minimize, solve
        {RESIDENT}
        x0 = np.ones(20_000_000)
        limit = resident("VmSize") + 4 * x0.nbytes
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
        try:
            minimize(lambda x: (x @ x, 2 * x), x0, jac=True)
        except MemoryError:
            print(minimize(lambda x: (x @ x, 2 * x), x0[:5], jac=True).success)
        try:
            solve(lambda v: 2 * v, x0)
        except MemoryError:
            print(solve(lambda v: 2 * v, x0[:5]).success)
    """
    assert run_python(script).split() == ["True", "True"]


@linux_only
@pytest.mark.measures_resources
def test_memory_stays_flat_over_many_calls(run_python):
    script = f"""
        import numpy as np
        from conjgrad import minimize, solve
        from systems import laplacian
        {RESIDENT}
        A = laplacian(10, 10)
        def call(k):
            calls = iter(range(2 if k % 3 == 0 else 99))
            def fun(x):
                next(calls)
                return np.sum(x * x), 2 * x if k % 7 else x[1:]
            try:
                if k % 5 < 2:
                    solve(A if k % 2 else A.dot, np.ones(100), callback=lambda _: next(calls),
                          preconditioner="ic" if k % 2 else np.copy, maxiter=4)
                minimize(fun, np.ones(20_000 if k % 20 == 0 else 300), jac=True, maxiter=3,
                         method=("cg", "gd")[k % 2], history="path", callback=id)
            except (StopIteration, ValueError):
                pass

        for k in range(10_000):
            call(k)
        before = resident("VmRSS")
        for k in range(10_000):
            call(k)
        print(resident("VmRSS") - before)
    """
    assert int(run_python(script)) < 500_000


def test_recycled_temporaries_behave_as_new_ones():
    size, kept, addresses = 50_000, [], []

    def fun(x):
        zeros = np.zeros(size)
        assert not zeros.any()
        zeros += 1
        addresses.append(zeros.ctypes.data)
        grown = np.arange(float(size))
        grown.resize(2 * size, refcheck=False)
        kept.append((grown, x + 1, x.copy()))
        return chain(size)(x)

    assert minimize(fun, np.zeros(size), jac=True, maxiter=40).nit == 40
    for grown, shifted, x in kept:
        assert_array_equal(grown[:size], np.arange(size))
        assert_array_equal(shifted, x + 1)


def test_the_allocator_is_in_place_only_during_a_run():
    from numpy._core.multiarray import get_handler_name

    outside, inside = get_handler_name(), []

    def fun(x):
        inside.append(get_handler_name())
        raise KeyError

    with pytest.raises(KeyError):
        minimize(fun, [1.0])
    assert inside == ["conjgrad_recycling"]
    assert get_handler_name() == outside


def test_a_fork_while_another_thread_solves(run_python):
    script = """
        import os, signal, threading, warnings
        import numpy as np
        from conjgrad import LinearSystem
        warnings.simplefilter("ignore")
        system, inside, done = LinearSystem(np.diag([1.0, 2])), threading.Event(), threading.Event()
        wait = lambda state: (inside.set(), done.wait())
        threading.Thread(target=lambda: system.solve([1, 1], callback=wait)).start()
        inside.wait()
        if (child := os.fork()) == 0:
            signal.alarm(20)
            os._exit(int(not system.solve([1, 2]).success))
        done.set()
        print(os.waitpid(child, 0)[1])
    """
    assert run_python(script) == "0"


def test_python_exits_around_a_daemon_thread(run_python):
    script = """
        import threading, time
        import numpy as np
        from conjgrad import solve
        from systems import laplacian
        A = laplacian(60, 60)
        def forever():
            while True:
                solve(A, np.ones(3600))
        threading.Thread(target=forever, daemon=True).start()
        time.sleep(0.2)
        print("done")
    """
    assert run_python(script) == "done"


def test_maxtime_cuts_a_pass_over_the_rows_short():
    calls = []

    def slow(x, rows):
        calls.append(time.sleep(0.001))
        return x @ x, 2 * x

    result = minimize(
        slow,
        [1.0],
        jac=True,
        data=(np.zeros(10**6),),
        batch_size=1,
        method="gd",
        maxtime=0.01,
        gtol=10,
    )
    assert result.status == Status.MAX_TIME
    assert len(calls) < 1000


def test_threadpoolctl_limits_the_default_threads():
    before = core.default_threads()
    with threadpoolctl.threadpool_limits(1):
        assert core.default_threads() == 1
    assert core.default_threads() == before


def test_an_openmp_runtime_that_binds_the_main_thread_hides_no_cores(run_python):
    script = """
        import ctypes, os
        ctypes.CDLL("libgomp.so.1")
        from conjgrad._base.extension import core
        print(len(os.sched_getaffinity(0)), core.default_threads())
    """
    assert run_python(script, OMP_PROC_BIND="true").split() == ["1", str(core.default_threads())]


def test_the_version():
    assert conjgrad.__version__ == importlib.metadata.version("conjgrad")
