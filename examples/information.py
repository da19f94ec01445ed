"""Fisher information, for standard families and for one of your own."""

import numpy as np

from raphson import distributions as d

print(f"binomial, 10 trials, p = 0.2: {d.Binomial(10).information(0.2):.4f}")
print(f"Poisson, mu = 4: {d.Poisson().information(4):.4f}")
print(f"exponential, mu = 4: {d.Exponential().information(4):.4f}")
least = min(np.linspace(0.01, 0.99, 295), key=d.Geometric().information)
print(f"geometric: least at p = {least:.4f}")

pareto = d.ExponentialFamily(
    h=np.log,
    v=lambda p: -p["a"] - 1,
    A=lambda v: -np.log(-v - 1),
    start={"a": 1},
    rules={"a": "positive"},
)
print(f"Pareto, a = 3, 100 observations: variance at least {pareto.cramer_rao(3, n=100):.4f}")
