"""Fits in awkward circumstances. Each needs a process of its own: ``python scenes.py NAME``.

Nothing of raphson's is loaded beforehand, since its first imports are among the hazards.
"""

import io
import os
import signal
import sys
import tempfile
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stderr
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

import raphson as rp

CELLS = np.array([120, 80, 50, 150])
X, Y = np.repeat([0.0, 0, 1, 1], CELLS), np.repeat([0, 1, 0, 1], CELLS)
LOG_ODDS_RATIO = np.log(120 * 150 / (80 * 50))


def take_large_paths():
    assert rp.glm  # so that its imports are the first
    from raphson.design import block
    from raphson.runtime import loading
    from raphson.sources import memory

    block._SMALL, loading.AT_ONCE, memory._ROWS = -1, 0, 150


def fits_rightly(progress=None):
    take_large_paths()
    fit = rp.glm("y ~ x", {"x": X, "y": Y}, family="binomial", threads=2, progress=progress)
    assert abs(fit.estimates[1] - LOG_ODDS_RATIO) < 1e-7


def once():
    fits_rightly()


def quietly():
    """A kernel of the user's own is not announced either."""
    import numba

    fits_rightly(progress=False)
    numba.njit(lambda: 1)()


def stacks():
    """What the other threads are running, as paths."""
    for ident, frame in sys._current_frames().items():
        while frame and ident != threading.get_ident():
            yield Path(frame.f_code.co_filename)
            frame = frame.f_back


def in_a_child(work):
    """Gives a function that waits for the child and checks it."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if child == 0:
        signal.alarm(120)
        try:
            work()
            os._exit(0)
        finally:
            os._exit(1)

    def check():
        assert os.waitpid(child, 0)[1] == 0

    return check


def racing():
    """Threads begin at once, and forks come during their imports and their compilation."""
    with ThreadPoolExecutor(4) as pool:
        racers = [pool.submit(fits_rightly) for _ in range(4)]

        def when(name):
            """The first fork may have had to wait out all the compiling, and then none is left."""
            while all(path.name != name for path in stacks()):
                if all(racer.done() for racer in racers):
                    return
                time.sleep(0.001)

        when("<frozen importlib._bootstrap>")
        checks = [in_a_child(lambda: rp.Fit)]
        when("compiler_machinery.py")
        checks.append(in_a_child(lambda: fits_rightly(progress=False)))
        for racer in racers:
            racer.result()
    for check in checks:
        check()


def entering():
    """Their imports enter the same packages by different modules."""
    with ThreadPoolExecutor(6) as pool:
        names = ["glm", "Online", "mlp", "svm", "mle", "families"]
        assert all(pool.map(lambda name: getattr(rp, name), names))


def registering():
    from numba.core.compiler_lock import global_compiler_lock

    from raphson import jit
    from raphson.families import rowwise

    other = threading.Thread(target=jit.register_loss, args=[rowwise.poisson])
    with global_compiler_lock:
        other.start()
        other.join(1)
        assert jit.compiled(rowwise.squares)
    other.join()


class Interrupter(io.StringIO):
    """Stands in for standard error, and presses Ctrl-C at the first sign of this progress."""

    def __init__(self, sign):
        super().__init__()
        self.sign, self.unpressed = sign, [True]

    def write(self, text):
        if self.sign in text and self.unpressed and self.unpressed.pop():
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return len(text)


def interrupted():
    """The stochastic fits would run for days, so one that is not stopped trips the guard."""
    take_large_paths()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    random, folder = np.random.default_rng(0), Path(tempfile.gettempdir())
    x, y = random.normal(size=(2000, 3)), random.integers(0, 2, 2000)
    file = folder / "rows.csv"
    np.savetxt(file, np.column_stack([x, y]), delimiter=",", header="a,b,c,y", comments="")
    shown = {"progress": True, "threads": 2}
    endless = shown | {"solver": "sgd", "max_iter": 10**9, "tol": 1e-300}
    fits = [
        ("iteration", lambda: rp.glm(x, y, family="binomial", **shown)),
        ("iteration", lambda: rp.path(x, y, family="binomial", **shown)),
        ("sgd iteration", lambda: rp.glm(x, y, family="binomial", **endless)),
        ("iteration", lambda: rp.mlp(x, y, **endless)),
        ("iteration", lambda: rp.svm(x, np.arange(2000) % 3, **endless)),
        ("reading", lambda: rp.glm("y ~ .", file, family="binomial", memory=20_000, **shown)),
        ("iteration", lambda: rp.glm("y ~ .", file, family="binomial", memory=20_000, **shown)),
    ]
    fits_rightly()
    threadpool_limits(2, "blas")
    before, package = threadpool_info(), Path(rp.__file__).parent
    for sign, fit in fits:
        try:
            with redirect_stderr(Interrupter(sign)):
                fit()
        except KeyboardInterrupt:
            assert list(folder.iterdir()) == [file]
            assert all(pool in threadpool_info() for pool in before)
            while any(path.is_relative_to(package) for path in stacks()):
                time.sleep(0.01)
        else:
            raise AssertionError("the fit was not interrupted")
        fits_rightly()


def threads_and_slope():
    from raphson.runtime import available_threads

    return available_threads(), rp.glm(X, Y, family="binomial").estimates[1]


def under_joblib():
    from joblib import Parallel, delayed, parallel_config
    from sklearn.model_selection import GridSearchCV

    from raphson.sklearn import GLMClassifier

    def search(jobs):
        grid = GridSearchCV(GLMClassifier(), {"l2": [0, 9]}, scoring="neg_log_loss", n_jobs=jobs)
        return grid.fit(X[:, None], Y).cv_results_["mean_test_score"]

    fits_rightly()
    for backend in ("threading", "multiprocessing"):
        Parallel(2, backend=backend)(delayed(fits_rightly)() for _ in range(4))
    with parallel_config("loky", inner_max_num_threads=1):
        for threads, slope in Parallel(2)(delayed(threads_and_slope)() for _ in range(2)):
            assert threads == 1
            assert abs(slope - LOG_ODDS_RATIO) < 1e-7
        np.testing.assert_allclose(search(2), search(1), rtol=1e-9)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
