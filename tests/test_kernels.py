"""Compiled code gives NumPy's answers, and its disk cache serves the right code."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import numba
import numpy as np
import pytest

from raphson import families
from raphson.design import Block, Dense, Design
from raphson.families import inline, maths  # noqa: F401 - inline gives maths its compiled forms
from raphson.objectives.fused import sweep_rows
from raphson.sources import Rows

pytestmark = pytest.mark.usefixtures("large_paths")

FAMILIES = [
    families.Gaussian(),
    families.Binomial(),
    families.Poisson(),
    families.NegativeBinomial(theta=2.5),
    families.Gamma(link="log"),
    families.Tweedie(power=1.3),
]


@pytest.mark.parametrize("name", ["exp", "log", "log1p"])
def test_inline_functions_are_right_to_the_last_bits_everywhere(name):
    function = getattr(maths, name)

    @numba.njit(fastmath={"reassoc", "contract"}, error_model="numpy")
    def apply(x, out):
        for i in range(len(x)):
            out[i] = function(x[i])

    rng, limits = np.random.default_rng(0), np.finfo(float)
    edges = [0, 1, np.inf, np.nan, limits.max, limits.tiny, 5e-324, 709.78, 709.79, 745.1, 745.2]
    sizes = np.r_[edges, 10 ** rng.uniform(-323, 308, 50_000), rng.uniform(0, 760, 50_000)]
    sizes = np.r_[sizes, rng.uniform(0, 2, 50_000), 1 - 2.0 ** -np.arange(54)]
    x = np.r_[sizes, -sizes]
    apply(x, out := np.empty_like(x))
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(out, getattr(np, name)(x), rtol=1e-15, atol=1e-323)


def rows_of(x, y, weights=None, offset=None):
    at = np.arange(x.shape[1]) + 1
    block, basis = Block.from_design(Design(len(x), (Dense(x),), (at,), True))
    return Rows(block, y, weights, offset), np.c_[np.ones(len(x)), x] - basis.centre


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.name)
def test_the_fused_sweep_equals_numpy_at_every_width(family):
    rng = np.random.default_rng(0)
    for width in [*range(14), 99, 100, 101, 450]:
        for n, order in [(1, "C"), (6, "C"), (3203, "C"), (67, "F")]:
            x, y = np.asarray(rng.normal(size=(n, width)), order=order), rng.random(n)
            w, offset = rng.uniform(0.5, 2, n), rng.normal(size=n)
            rows, X = rows_of(x, y, w, offset)
            z = rng.normal(size=width + 1) / np.sqrt(width + 1)
            information = "observed" if width % 2 else "expected"
            loss, slope, curvature = family.terms(X @ z + offset, y, information)
            value, gradient, bends = sweep_rows(rows, z, family.rowwise, information)
            assert value == pytest.approx(w @ loss, rel=1e-11)
            np.testing.assert_allclose(gradient, w * slope @ X, rtol=1e-10, atol=1e-9)
            np.testing.assert_allclose(bends, curvature, rtol=1e-12)
            plain = sweep_rows(replace(rows, weights=None), z, family.rowwise, None)
            assert plain[0] == pytest.approx(loss.sum(), rel=1e-11)


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.name)
def test_compiled_terms_equal_numpy_in_the_tails(family):
    eta = np.tile(np.r_[-np.geomspace(1e-9, 700, 40), np.geomspace(1e-9, 700, 40)], 2)
    y = np.repeat([1e-3 if family.name == "gamma" else 0.0, 1.0], 80)
    rows, _ = rows_of(np.empty((160, 0)), y, offset=eta)
    _, slope, curvature = sweep_rows(rows, np.zeros(1), family.rowwise, "observed", False)
    expected = family.terms(eta, y, "observed")
    np.testing.assert_allclose(slope, expected.slope, rtol=1e-12, atol=1e-15)
    np.testing.assert_allclose(curvature, expected.curvature, rtol=1e-12)


SCRIPT = """
import json, sys
import numpy as np
import raphson as rp
from raphson.design import block

from raphson.runtime import loading
block._SMALL, loading.AT_ONCE = -1, 0
x = np.repeat([0.0, 1.0], 50)
y = 1.0 * (np.arange(100) % 50 < np.where(x, 40, 10))
slopes = {name: rp.glm(x, y, family=name).coef.iloc[1] for name in sys.argv[1:]}
table = {"y": y, "x": x, "g": np.array(["a", "b"])[np.arange(100) % 2]}
rp.glm("y ~ x + g", table, family=sys.argv[1])

from raphson.design import kernels, tiles
from raphson.objectives import fused

loops = [*vars(kernels).values(), *vars(tiles).values(), *fused._sweeps.values()]
misses = sum(sum(loop.stats.cache_misses.values()) for loop in loops if hasattr(loop, "py_func"))
print(json.dumps([slopes, misses]))
"""


def run(script, *arguments, **environment):
    command = [sys.executable, "-W", "error", "-c", script, *arguments]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_a_second_process_compiles_nothing_and_keeps_the_families_apart():
    run(SCRIPT, "binomial", "poisson", "gaussian")
    slopes, misses = run(SCRIPT, "gaussian", "poisson", "binomial")
    assert misses == 0
    assert slopes == pytest.approx({"gaussian": 0.6, "poisson": np.log(4), "binomial": np.log(16)})


def test_kernels_compile_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "file").touch()
    script = """
import numpy as np
from raphson.design.kernels import scale_rows

scale_rows(np.full((1, 1), 5.0), np.ones(1), np.full(1, 2.0), out := np.empty((1, 1)))
print(out.item())
"""
    nowhere = {
        "NUMBA_CACHE_DIR": str(tmp_path / "file" / "cache"),
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
    }
    assert run(script, **nowhere) == 8
