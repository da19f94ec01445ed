"""NIST's certified linear least squares problems."""

import re

import numpy as np
import pytest
from reference import data_file

import raphson as rp

SETS = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]
SETS += [f"Wampler{k}" for k in range(1, 6)]


def digits(got, want):
    return -np.log10(np.maximum(np.abs(np.asarray(got) - want) / np.abs(want), 1e-16)).max()


@pytest.mark.parametrize("name", SETS)
def test_certified_digits(name):
    lines = data_file(f"nist_linear/{name}.dat").read_text().splitlines()
    rows = [line.split() for line in lines[:60] if re.match(r"\s*B\d+\s", line)]
    coef, se = np.array([row[1:3] for row in rows], float).T
    data = np.loadtxt(lines[60:])
    y, X, intercept = data[:, 0], data[:, 1:], rows[0][0] == "B0"
    if X.shape[1] == 1:
        X = X ** np.arange(1, len(coef) + 1 - intercept)

    fit = rp.glm(X, y, intercept=intercept)

    assert fit.aliased == []
    assert digits(fit.coef, coef) >= (7 if name == "Filip" else 9)
    if se.all():
        assert digits(fit.se, se) >= 6
