"""raphson's optimisers beside SciPy's: python -m benchmarks.optimisers [PART...]"""

import os
import sys
import time
import timeit
import warnings
from pathlib import Path

import autograd
import numpy as np
from scipy import optimize

import raphson as rp
from benchmarks import functions

NIST = os.environ.get(
    "NIST_NONLINEAR", Path(__file__).parents[2] / "shared/reference/data/nist_nonlinear"
)
ACCURACY = 1e-8  # a run ends at the first evaluation this close to the minimum
NEVER_STOP = {
    "bfgs": ("BFGS", {"gtol": 0, "maxiter": 10**5}),
    "lbfgs": ("L-BFGS-B", {"gtol": 0, "ftol": 0, "maxiter": 10**5, "maxfun": 10**6}),
}


class Reached(Exception):
    pass


def nist():
    """Starts from which the certified residual sum of squares is reached, to 1e-6 relative."""
    if not Path(NIST).exists():
        print("NIST: set NIST_NONLINEAR to a folder of the 27 nonlinear StRD files")
        return
    missed, total = {"raphson": [], "SciPy trust-exact": []}, 0
    for name, (f, grad, hess), start, least in functions.nist(NIST):
        total += 1
        ours = rp.minimize(f, start, grad, hess)
        try:
            theirs = optimize.minimize(
                f,
                start,
                jac=grad,
                hess=hess,
                method="trust-exact",
                options={"gtol": 1e-12, "maxiter": 2000},
            ).fun
        except ValueError, np.linalg.LinAlgError:
            theirs = np.inf
        for who, value in zip(missed, (ours.fun, theirs), strict=True):
            if not abs(value - least) <= 1e-6 * least:
                missed[who].append(name)
        if not ours.success:
            print(f"  {name}: {ours.message}")
    for who, names in missed.items():
        print(f"NIST, {who}: {total - len(names)} of {total}; missed {', '.join(names) or 'none'}")


def _cost(ours, solver, f, grad, start, memory=10):
    """Evaluations and seconds until the function first comes within ACCURACY."""
    calls = 0

    def watched(x):
        nonlocal calls
        calls += 1
        if (value := f(x)) <= ACCURACY:
            raise Reached
        return value

    began = time.perf_counter()
    try:
        if ours:
            rp.minimize(watched, start, grad, solver=solver, tol=1e-300)
        else:
            method, options = NEVER_STOP[solver]
            options = options | {"maxcor": memory} if solver == "lbfgs" else options
            optimize.minimize(watched, start, jac=grad, method=method, options=options)
    except Reached:
        return calls, time.perf_counter() - began
    return np.nan, np.nan


def evaluations():
    """Function evaluations, ours over SciPy's. Dense BFGS stops at 100 variables."""
    for solver, memory in (("bfgs", None), ("lbfgs", 10), ("lbfgs", 20)):
        counts = {
            name: [
                _cost(ours, solver, f, autograd.grad(f), x0, memory)[0] for ours in (True, False)
            ]
            for name, f, x0 in functions.standard()
            if solver == "lbfgs" or len(x0) <= 100
        }
        ratios = np.array([ours / theirs for ours, theirs in counts.values()])
        print("  " + "; ".join(f"{name} {a:.0f}/{b:.0f}" for name, (a, b) in counts.items()))
        mean, title = (
            np.exp(np.nanmean(np.log(ratios))),
            f"{solver}{f', SciPy memory {memory}' * bool(memory)}",
        )
        print(f"{title}: {mean:.2f} of SciPy's evaluations on {np.isfinite(ratios).sum()} problems")


def wall_time():
    """Seconds on functions whose hand-written gradients are cheap."""

    def rosenbrock_gradient(x):
        valley, g = x[1::2] - x[::2] ** 2, np.empty(len(x))
        g[::2], g[1::2] = -400 * x[::2] * valley - 2 * (1 - x[::2]), 200 * valley
        return g

    for solver, n in (("bfgs", 500), ("lbfgs", 100_000)):
        weights = np.logspace(0, 3, n)
        jitter = np.random.default_rng(0).uniform(-0.1, 0.1, n)
        problems = {
            "Rosenbrock": (
                functions.rosenbrock,
                rosenbrock_gradient,
                np.tile([-1.2, 1], n // 2) + jitter,
            ),
            "ellipsoid": (
                lambda x, w=weights: np.sum(w * (x - 1) ** 2),
                lambda x, w=weights: 2 * w * (x - 1),
                np.zeros(n),
            ),
        }
        for name, problem in problems.items():
            ours = min(_cost(True, solver, *problem)[1] for _ in range(2))
            print(f"{solver}, {name} in {n:,} variables: {ours:.3f} s")
            for memory in (5, 10, 20) if solver == "lbfgs" else (None,):
                theirs = _cost(False, solver, *problem, memory)[1]
                setting = f", memory {memory}" * bool(memory)
                print(f"  SciPy{setting}: {theirs:.3f} s, {theirs / ours:.1f}x")


def tiny():
    """Problems on which all the time is overhead, with each side at its defaults."""
    f, g, h, x0 = optimize.rosen, optimize.rosen_der, optimize.rosen_hess, np.array([-1.2, 1])

    def square(x):
        return x * x - 2

    def circle(x):
        return [x[0] ** 2 + x[1] ** 2 - 4, x[0] * x[1] - 1]

    pairs = {
        "minimize": (lambda: rp.minimize(f, x0), lambda: optimize.minimize(f, x0)),
        "with the gradient": (
            lambda: rp.minimize(f, x0, g),
            lambda: optimize.minimize(f, x0, jac=g, method="L-BFGS-B"),
        ),
        "with the Hessian": (
            lambda: rp.minimize(f, x0, g, h),
            lambda: optimize.minimize(f, x0, jac=g, hess=h, method="trust-exact"),
        ),
        "root": (lambda: rp.root(square, 1.0), lambda: optimize.newton(square, 1.0)),
        "in a bracket": (
            lambda: rp.root(square, bracket=(0, 2)),
            lambda: optimize.brentq(square, 0, 2),
        ),
        "of a system": (lambda: rp.root(circle, [2, 0.3]), lambda: optimize.root(circle, [2, 0.3])),
    }
    for name, pair in pairs.items():
        ours, theirs = (1e3 * min(timeit.repeat(call, number=1, repeat=20)) for call in pair)
        print(f"{name}: {ours:.2f} ms; SciPy {theirs:.2f} ms, {theirs / ours:.2g}x")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {"nist": nist, "evaluations": evaluations, "time": wall_time, "tiny": tiny}
    for part in sys.argv[1:] or parts:
        parts[part]()
