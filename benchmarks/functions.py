"""Test problems for the optimisers: standard functions, and NIST's nonlinear regressions."""

import re
from pathlib import Path

import autograd
import autograd.numpy as np


def rosenbrock(x):
    return np.sum(100 * (x[1::2] - x[::2] ** 2) ** 2 + (1 - x[::2]) ** 2)


def chained_rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def beale(x):
    return np.sum((np.array([1.5, 2.25, 2.625]) - x[0] * (1 - x[1] ** np.arange(1, 4))) ** 2)


def brown_badly_scaled(x):
    return (x[0] - 1e6) ** 2 + (x[1] - 2e-6) ** 2 + (x[0] * x[1] - 2) ** 2


def box(x):
    t = np.arange(1, 11) / 10
    fitted = np.exp(-t * x[0]) - np.exp(-t * x[1])
    return np.sum((fitted - x[2] * (np.exp(-t) - np.exp(-10 * t))) ** 2)


def wood(x):
    a, b, c, d = x[0], x[1], x[2], x[3]
    valleys = 100 * (b - a * a) ** 2 + (1 - a) ** 2 + 90 * (d - c * c) ** 2 + (1 - c) ** 2
    return valleys + 10 * (b + d - 2) ** 2 + 0.1 * (b - d) ** 2


def powell(x):
    a, b, c, d = (x[k::4] for k in range(4))
    return np.sum((a + 10 * b) ** 2 + 5 * (c - d) ** 2 + (b - 2 * c) ** 4 + 10 * (a - d) ** 4)


def variably_dimensioned(x):
    s = np.sum(np.arange(1, len(x) + 1) * (x - 1))
    return np.sum((x - 1) ** 2) + s**2 + s**4


def broyden(x):
    padded = np.concatenate([np.zeros(1), x, np.zeros(1)])
    return np.sum(((3 - 2 * x) * x - padded[:-2] - 2 * padded[2:] + 1) ** 2)


def ellipsoid(x):
    return np.sum(np.logspace(0, 3, len(x)) * (x - 1) ** 2)


def raydan(x):
    return np.sum(np.arange(1, len(x) + 1) / len(x) * (np.exp(x) - x - 1))


def standard():
    """Name, function and start. Every minimum is zero."""
    yield from [
        ("Beale", beale, np.ones(2)),
        ("Brown badly scaled", brown_badly_scaled, np.ones(2)),
        ("Box", box, np.array([0.0, 10, 20])),
        ("Wood", wood, np.array([-3.0, -1, -3, -1])),
    ]
    for n in (2, 100, 1000, 10_000):
        yield f"Rosenbrock {n}", rosenbrock, np.tile([-1.2, 1], n // 2)
    for n in (10, 100):
        yield f"chained Rosenbrock {n}", chained_rosenbrock, np.zeros(n)
        yield f"variably dimensioned {n}", variably_dimensioned, 1 - np.arange(1, n + 1) / n
    for n in (4, 100):
        yield f"Broyden {n}", broyden, -np.ones(n)
    for n in (4, 100, 10_000):
        yield f"Powell {n}", powell, np.tile([3.0, -1, 0, 1], n // 4)
        yield f"ellipsoid {n}", ellipsoid, np.zeros(n)
        yield f"Raydan {n}", raydan, np.ones(n)


def _rational(top):
    def model(b, x):
        powers = [x**k for k in range(top + 1)]
        over = sum(b[k] * powers[k] for k in range(top + 1))
        return over / (1 + sum(b[top + k] * powers[k] for k in range(1, top + 1)))

    return model


def _enso(b, x):
    waves = ((12, b[1], b[2]), (b[3], b[4], b[5]), (b[6], b[7], b[8]))
    return b[0] + sum(
        c * np.cos(2 * np.pi * x / t) + s * np.sin(2 * np.pi * x / t) for t, c, s in waves
    )


def _gauss(b, x):
    return b[0] * np.exp(-b[1] * x) + sum(
        b[k] * np.exp(-(((x - b[k + 1]) / b[k + 2]) ** 2)) for k in (2, 5)
    )


NIST = {
    "Bennett5": lambda b, x: b[0] * (b[1] + x) ** (-1 / b[2]),
    "BoxBOD Misra1a": lambda b, x: b[0] * (1 - np.exp(-b[1] * x)),
    "Chwirut1 Chwirut2": lambda b, x: np.exp(-b[0] * x) / (b[1] + b[2] * x),
    "DanWood": lambda b, x: b[0] * x ** b[1],
    "ENSO": _enso,
    "Eckerle4": lambda b, x: b[0] / b[1] * np.exp(-0.5 * ((x - b[2]) / b[1]) ** 2),
    "Gauss1 Gauss2 Gauss3": _gauss,
    "Hahn1 Thurber": _rational(3),
    "Kirby2": _rational(2),
    "Lanczos1 Lanczos2 Lanczos3": lambda b, x: sum(b[k] * np.exp(-b[k + 1] * x) for k in (0, 2, 4)),
    "MGH09": lambda b, x: b[0] * (x * x + x * b[1]) / (x * x + x * b[2] + b[3]),
    "MGH10": lambda b, x: b[0] * np.exp(b[1] / (x + b[2])),
    "MGH17": lambda b, x: b[0] + b[1] * np.exp(-x * b[3]) + b[2] * np.exp(-x * b[4]),
    "Misra1b": lambda b, x: b[0] * (1 - (1 + b[1] * x / 2) ** -2),
    "Misra1c": lambda b, x: b[0] * (1 - (1 + 2 * b[1] * x) ** -0.5),
    "Misra1d": lambda b, x: b[0] * b[1] * x / (1 + b[1] * x),
    "Nelson": lambda b, x: b[0] - b[1] * x[0] * np.exp(-b[2] * x[1]),
    "Rat42": lambda b, x: b[0] / (1 + np.exp(b[1] - b[2] * x)),
    "Rat43": lambda b, x: b[0] / (1 + np.exp(b[1] - b[2] * x)) ** (1 / b[3]),
    "Roszman1": lambda b, x: b[0] - b[1] * x - np.arctan(b[2] / (x - b[3])) / np.pi,
}


def nist(folder):
    """Name, (f, gradient, Hessian), start and certified minimum, for both starts of each file."""
    for names, model in NIST.items():
        for name in names.split():
            text = (Path(folder) / f"{name}.dat").read_text()
            starts = np.array(re.findall(r"b\d+ =\s+(\S+)\s+(\S+)\s+\S+\s+\S+\n", text), float)
            least = float(re.search(r"Residual Sum of Squares:\s+(\S+)", text)[1])
            y, *x = np.loadtxt(text.splitlines()[60:]).T
            x, y = (x, np.log(y)) if name == "Nelson" else (x[0], y)

            def f(b, model=model, x=x, y=y):
                return np.sum((y - model(b, x)) ** 2)

            for k, start in enumerate(starts.T, 1):
                yield f"{name} {k}", (f, autograd.grad(f), autograd.hessian(f)), start, least
