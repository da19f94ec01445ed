"""How a default fit, with errors, grows in time and memory: python -m benchmarks.scaling

Memory is the peak that the fit allocates beyond its input, by tracemalloc, which sees NumPy's and
Numba's arrays. A growth above the job's own is marked.
"""

import timeit
import tracemalloc
import warnings

import numpy as np

import raphson as rp
from benchmarks import data

FAMILIES = ("gaussian", "poisson", "binomial")
ROWS_WITH_LEVELS = 400_000


def _response(rng, family, eta):
    if family == "binomial":
        return data.coin(rng, eta)
    return rng.poisson(np.exp(eta + 0.5)) if family == "poisson" else rng.normal(eta)


def _matrix(rng, family, rows, columns):
    X = data.correlated(rng, rows, columns)
    return X, _response(rng, family, data.signal(rng, X, 0.5))


def _levels(rng, family, count):
    """The levels are of equal size, so that none is separated."""
    table = data.claims(rng, ROWS_WITH_LEVELS, (6,), 4)
    codes = rng.permutation(np.arange(len(table)) % count)
    eta = 0.3 * table["x0"].to_numpy() + rng.normal(0, 0.2, count)[codes]
    labels = np.array([f"L{k:05}" for k in range(count)])
    table = table.assign(y=_response(rng, family, eta), many=labels[codes])
    return "y ~ .", table.astype({"many": "category"})


# What grows, its sizes, the problem, and the growth in time and memory that ten times as much needs
AXES = [
    ("rows", (100_000, 1_000_000), lambda rng, family, n: _matrix(rng, family, n, 25), (10, 10)),
    ("columns", (40, 400), lambda rng, family, p: _matrix(rng, family, 40_000, p), (100, 100)),
    ("levels", (100, 1000, 10_000), _levels, (10, 10)),
]


def measure(given, family):
    """Seconds, megabytes, and whether every coefficient has its error."""

    def fit():
        return rp.glm(*given, family=family).se

    first = timeit.timeit(fit, number=1)  # compiles the kernels, or loads them
    seconds = min(timeit.repeat(fit, number=1, repeat=3 if first < 1 else 1))
    tracemalloc.start()
    errors = fit()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak / 1e6, errors.notna().all()


def _growth(now, before, need):
    return f"{now / before:.1f}x of {need}x" + " **over**" * bool(now > need * before)


def main():
    warnings.simplefilter("ignore", rp.RaphsonWarning)
    print("| family | size | time | growth | memory | growth | errors |\n" + "|---" * 7 + "|")
    for axis, sizes, problem, needs in AXES:
        for family in FAMILIES:
            last = None
            for size in sizes:
                *now, whole = measure(problem(np.random.default_rng(2), family, size), family)
                slower, larger = map(_growth, now, last, needs, strict=True) if last else ("", "")
                cells = f"{now[0]:.3f} s | {slower} | {now[1]:.1f} MB | {larger}"
                errors = "all" if whole else "**missing**"
                print(f"| {family} | {size:,} {axis} | {cells} | {errors} |", flush=True)
                last = now


if __name__ == "__main__":
    main()
