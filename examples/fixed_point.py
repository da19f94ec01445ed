"""Functional iteration on a contraction, with its guaranteed bounds."""

import numpy as np

import raphson as rp


def f(x):
    return x - np.sin((x + 1 / np.e) / np.pi)


lipschitz = 0.8478  # on [-1, 3] the slope of f is greatest at 3, and just below this
result = rp.fixed_point(f, 3.0, lipschitz)

print(result.history[["x", "gap", "a_priori"]].head(4))
print(f"L = {lipschitz:.4f}; x = {result.x:.10f}; -1/e = {-1 / np.e:.10f}")
print(f"{result.rate.kind}, ratio {result.rate.constant:.4f}; 1 - 1/pi = {1 - 1 / np.pi:.4f}")
print(f"{result.nit} iterations, or {rp.fixed_point(f, 3.0, anderson=True).nit} with Anderson")
