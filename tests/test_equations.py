import math

import numpy as np
import pytest
from scipy import special

import raphson as rp


def contraction(x):
    return x - np.sin((x + 1 / np.e) / np.pi)


def test_the_worked_contraction():
    result = rp.fixed_point(contraction, 3.0, lipschitz=0.8478)
    history = result.history
    np.testing.assert_allclose(history["x"][1:4], [2.121827, 1.409718, 0.873604], atol=5e-7)
    assert (result.success, result.gap_kind, result.rate.kind) == (True, "bound", "linear")
    assert result.rate.constant == pytest.approx(1 - 1 / np.pi, abs=1e-4)
    errors = np.abs(history["x"] + 1 / np.e)
    assert (errors <= history["gap"]).all()
    assert (errors <= history["a_priori"]).all()
    assert history["a_priori"][2] == pytest.approx(0.8478**2 / 0.1522 * (3 - 2.121827), rel=1e-6)


def test_a_false_lipschitz_constant_gives_no_bound():
    result = rp.fixed_point(contraction, 3.0, lipschitz=0.1)
    assert result.gap_kind == "estimate"
    assert result.x == pytest.approx(-1 / np.e, rel=1e-11)


def test_a_slow_contraction_is_not_stopped_by_its_short_steps():
    result = rp.fixed_point(lambda x: 0.995 * x + 0.005, 0.0, tol=1e-6)
    assert abs(result.x - 1) < 1.01e-6


@pytest.mark.parametrize(
    "f", [lambda x: 2 * x + 1, lambda x: -x, lambda x: x + 1, lambda x: 3.9 * x * (1 - x)]
)
def test_a_map_that_does_not_contract(f):
    with pytest.warns(rp.ConvergenceWarning, match="does not contract"):
        assert not rp.fixed_point(f, 0.3).success


def test_anderson_accelerates_a_linear_system():
    rng = np.random.default_rng(0)
    q = np.linalg.qr(rng.normal(size=(8, 8)))[0]
    M, b = q * np.linspace(0.1, 0.98, 8) @ q.T, rng.normal(size=8)
    plain, fast = (rp.fixed_point(lambda x: M @ x + b, np.zeros(8), anderson=m) for m in (0, 8))
    np.testing.assert_allclose(
        [plain.x, fast.x], [np.linalg.solve(np.eye(8) - M, b)] * 2, rtol=1e-9
    )
    assert fast.nit < plain.nit / 20


@pytest.mark.parametrize("derivative", [None, lambda x: 2 * x])
def test_newton_on_the_square_root(derivative):
    result = rp.root(lambda x: x**2 - 2, 1.0, derivative)
    np.testing.assert_allclose(result.path[:4], [1, 3 / 2, 17 / 12, 577 / 408])
    assert result.x == pytest.approx(math.sqrt(2), rel=1e-12)
    assert result.rate == pytest.approx((2, 0.353553), abs=1e-4)


@pytest.mark.parametrize(
    ("g", "x0", "answer"),
    [
        (math.atan, 10.0, 0),
        (lambda x: math.log(x) + 5, 3.0, math.exp(-5)),
        (lambda x: x * math.exp(x) - 1, 5.0, special.lambertw(1).real),
        (lambda x: (x - 1) ** 2, 3.0, 1),
        (lambda x: 1e-30 * (x - 7), 0.0, 7),
        (lambda x: x**2 - 2, math.sqrt(2), math.sqrt(2)),
    ],
)
def test_damping_finds_roots_that_plain_newton_misses(g, x0, answer):
    result = rp.root(g, x0)
    assert result.success
    assert result.x == pytest.approx(answer, abs=1e-10)


def test_a_system():
    result = rp.root(lambda v: [v[0] ** 2 + v[1] ** 2 - 25, v[0] - v[1] - 1], [10, 1])
    np.testing.assert_allclose(result.x, [4, 3])
    np.testing.assert_allclose(result.fun, 0, atol=1e-10)


@pytest.mark.parametrize(
    ("g", "x0", "answer"),
    [
        (lambda x: x**3 - 2 * x + 2, 0.0, -1.7692923542386314),
        (lambda x: np.cbrt(x - 0.3), None, 0.3),
        (lambda x: x - 3, None, 3),
        (lambda x: x**3, 1.0, 0),
        (lambda x: math.exp(20 * x) - 2, 2.5, math.log(2) / 20),
    ],
)
def test_a_bracket_bounds_the_root(g, x0, answer):
    result = rp.root(g, x0, bracket=(-3, 3))
    assert (result.success, result.gap_kind) == (True, "bound")
    assert abs(result.x - answer) <= result.gap + 1e-15 < 1e-11


@pytest.mark.parametrize(
    "arguments",
    [
        (lambda x: x**2 + 1, 3.0),
        (lambda x: math.exp(-x), 0.0),
        (lambda x: x - 1, 5.0, lambda x: 1e20),
        (lambda x: math.nan, 1.0),
        (math.tan, 1.2, None, (1, 2)),
        (lambda x: math.copysign(1, x - 0.7), None, None, (0, 1)),
    ],
    ids=["no root", "asymptote", "wrong derivative", "nan", "pole", "jump"],
)
def test_what_is_not_a_root(arguments):
    with pytest.warns(rp.ConvergenceWarning):
        assert not rp.root(*arguments).success


def test_a_bracket_needs_a_change_of_sign():
    with pytest.raises(ValueError, match="change sign"):
        rp.root(lambda x: x**2 + 1, bracket=(0, 1))


@pytest.mark.parametrize("solve", [rp.root, rp.fixed_point])
def test_a_callback_stops_the_run(solve):
    result = solve(np.cos, 1.0, callback=lambda at: at.nit == 2)
    assert (result.status, result.nit) == ("stopped", 2)


def test_each_unknown_is_found_to_its_own_size():
    result = rp.root(lambda x: [x[0] - 1e9, x[1] ** 2 - 1e-12], [0, 1])
    np.testing.assert_allclose(result.x, [1e9, 1e-6], rtol=1e-9)
    result = rp.root(lambda x: [1e10 * (x[0] - 1e6), math.exp(1e9 * x[1]) - 2], [0, 0])
    np.testing.assert_allclose(result.x, [1e6, math.log(2) / 1e9], rtol=1e-9)


def test_contradictory_equations_have_no_root_however_far_the_start():
    with pytest.warns(rp.ConvergenceWarning):
        assert not rp.root(lambda x: [x[0] + x[1] - 1, x[0] + x[1] - 2], [1e9, 0]).success


def test_a_jump_is_no_root_however_large_the_ends():
    with pytest.warns(rp.ConvergenceWarning, match="jump"):
        rp.root(lambda x: math.copysign(1 + x**10, x - 1), bracket=(0, 5))


def test_a_bracket_may_span_every_magnitude():
    result = rp.root(lambda x: math.log(x) - 5, bracket=(1e-300, 1e300))
    assert result.x == pytest.approx(math.exp(5), rel=1e-12)
