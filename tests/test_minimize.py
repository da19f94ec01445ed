import math

import numpy as np
import pytest
from scipy import optimize
from scipy.optimize import rosen, rosen_der, rosen_hess, rosen_hess_prod

import raphson as rp
from raphson import solvers
from raphson.optimize.solvers import resolve

NAMES = ["auto", "gd", "momentum", "newton", "trust", "newton-cg", "bfgs", "lbfgs"]
A = np.array([1.0, 10.0])


def bowl(x):
    return float(A @ x**2) / 2


def bowl_gradient(x):
    return A * x


def fails(status, *arguments, **options):
    with pytest.warns(rp.ConvergenceWarning) as caught:
        result = rp.minimize(*arguments, **options)
    assert len(caught) == 1
    assert not result.success
    assert result.status in status.split()
    return result


@pytest.mark.parametrize(
    "solver",
    [
        *NAMES,
        solvers.GradientDescent(search="wolfe"),
        solvers.Momentum(nesterov=True),
        solvers.Newton(search="exact"),
    ],
    ids=str,
)
def test_rosenbrock(solver):
    result = rp.minimize(rosen, [-1.2, 1], rosen_der, rosen_hess, solver=solver)
    assert result.success
    np.testing.assert_allclose(result.x, 1, atol=1e-6)
    assert len(result.history) == result.nit + 1


@pytest.mark.parametrize("solver", ["auto", "newton-cg", "bfgs", "lbfgs"])
@pytest.mark.parametrize(
    "f",
    [
        lambda x: 100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2,
        lambda x: 100 * math.pow(x[1] - x[0] ** 2, 2) + math.pow(1 - x[0], 2),
        lambda x: 100 * (x[1] - x[0] ** 2) ** 2 + (1 - float(getattr(x, "_value", x)[0])) ** 2,
    ],
    ids=["traceable", "untraceable", "traced wrongly"],
)
def test_derivatives_are_found_when_not_given(f, solver):
    result = rp.minimize(f, [-1.2, 1], solver=solver)
    assert result.success
    np.testing.assert_allclose(result.x, 1, atol=1e-5)


@pytest.mark.parametrize("solver", ["auto", "newton-cg", "bfgs"])
@pytest.mark.parametrize(
    ("f", "start", "want"),
    [
        (lambda x: math.cosh(x[0] - 1e6), [1e6 + 1], [1e6]),
        (lambda x: 1e7 * x[0] - math.log(x[0]), [1.0], [1e-7]),
        (lambda x: math.cosh(x[0] / 1e4 - 1) + math.cosh(1e4 * x[1] - 1), [0, 0], [1e4, 1e-4]),
        (lambda x: math.cosh(x[0] - 1), [1e-9], [1]),
        (lambda x: float(rosen(np.array(x, float))), [1, 1], [1, 1]),
    ],
    ids=["far", "tiny", "mixed", "tiny start", "start at a minimum of zero"],
)
def test_differences_find_the_scale_of_each_variable(f, start, want, solver):
    result = rp.minimize(f, start, solver=solver)
    assert result.success
    np.testing.assert_allclose(result.x, want, rtol=1e-5)
    assert result.fun == pytest.approx(f(want), abs=1e-10)


def test_hessian_products_alone_serve_many_variables():
    result = rp.minimize(rosen, np.zeros(60), rosen_der, hessp=rosen_hess_prod)
    assert result.history["method"].iloc[-1] == "newton-cg"
    np.testing.assert_allclose(result.x, 1, atol=1e-7)


@pytest.mark.parametrize("solver", NAMES)
@pytest.mark.parametrize(("scale", "shift"), [(1e-12, 0), (1e12, 0), (1, 1e6), (1, -1e6)])
def test_the_units_and_origin_of_f_do_not_matter(solver, scale, shift):
    def f(x):
        return scale * np.sum(np.exp(x) - A * x) + shift

    result = rp.minimize(f, [1.0, 1.0], lambda x: scale * (np.exp(x) - A), solver=solver)
    assert result.success
    np.testing.assert_allclose(result.x, np.log(A), atol=1e-5)


def test_x_keeps_its_shape_and_steps_stay_in_the_domain():
    assert rp.minimize(lambda x: x - math.log(x), 30).x == pytest.approx(1)
    target = np.arange(6.0).reshape(2, 3)
    result = rp.minimize(lambda x: ((x - target) ** 2).sum(), np.zeros((2, 3)))
    np.testing.assert_allclose(result.x, target, atol=1e-9)


@pytest.mark.parametrize("solver", NAMES)
def test_a_start_at_the_minimum_is_a_success(solver):
    result = rp.minimize(bowl, [0.0, 0.0], bowl_gradient, solver=solver)
    assert (result.success, result.nit) == (True, 0)


def test_a_fixed_step_follows_the_textbook_recurrence():
    result = rp.minimize(bowl, [1.0, 1.0], bowl_gradient, solver=solvers.GradientDescent(0.15))
    np.testing.assert_allclose(result.path[5], (1 - 0.15 * A) ** 5)
    assert result.rate.kind == "linear"
    assert result.rate.constant == pytest.approx(0.85, rel=1e-4)


def test_exact_searches_zigzag_at_the_known_ratio():
    solver = solvers.GradientDescent(search="exact")
    result = rp.minimize(bowl, [10.0, 1.0], bowl_gradient, solver=solver)
    np.testing.assert_allclose(result.path[3], (9 / 11) ** 3 * np.array([10, -1]), rtol=1e-5)


@pytest.mark.parametrize("nesterov", [False, True])
@pytest.mark.parametrize("momentum", [0.7, None])
def test_momentum_follows_its_recurrence(nesterov, momentum):
    solver = solvers.Momentum(0.1, momentum, nesterov)
    result = rp.minimize(bowl, [1.0, 1.0], bowl_gradient, solver=solver)
    x = before = np.ones(2)
    for k in range(30):
        mu = momentum or min(0.5 + k / 50, 0.9)
        carried = mu * (x - before)
        x, before = x - (1 - mu) * 0.1 * A * (x + nesterov * carried) + carried, x
    np.testing.assert_allclose(result.path[30], x)


def test_observed_orders():
    def f(x):
        return np.sum(np.exp(x) - A * x)

    newton = rp.minimize(f, [1.0, 1.0], solver="newton")
    assert newton.rate.kind == "quadratic"
    assert newton.rate.constant == pytest.approx(0.5, rel=0.1)  # f''' / (2 f'')
    assert rp.minimize(rosen, [-1.2, 1], rosen_der, solver="bfgs").rate.kind == "superlinear"


def test_strong_convexity_gives_a_bound_that_holds():
    result = rp.minimize(bowl, [3.0, 1.0], bowl_gradient, solver="gd", strong_convexity=1, tol=1e-6)
    assert result.gap_kind == "bound"
    assert result.gap == pytest.approx(np.sum(bowl_gradient(result.x) ** 2) / 2)
    assert (result.history["fun"] <= result.history["gap"] * (1 + 1e-12)).all()
    assert result.fun <= 1e-6


def test_a_disproved_constant_gives_no_bound():
    result = rp.minimize(bowl, [3.0, 1.0], bowl_gradient, solver="bfgs", strong_convexity=50)
    assert result.gap_kind == "estimate"


def test_a_priori_bounds():
    constants = {"strong_convexity": 1, "smoothness": 10}
    promised = solvers.gradient_descent_iterations(5.5, 1e-8, **constants)
    assert promised == math.ceil(math.log(5.5e8) / -math.log(0.9))
    run = rp.minimize(
        bowl, [1.0, 1.0], bowl_gradient, solver=solvers.GradientDescent(0.1), tol=1e-9
    )
    assert (run.history["fun"] <= 1e-8).idxmax() <= promised
    # Damped steps: 100 * 1 / (0.25 * 0.5). Quadratic ones: log2(64).
    newton = solvers.newton_iterations(
        1, 2 * 2.0**-64, hessian_lipschitz=1, share=0.25, shrink=0.5, **constants
    )
    assert newton == 6 + 800


@pytest.mark.parametrize("solver", NAMES)
class TestNoFalseSuccess:
    def test_nan(self, solver):
        fails("not_finite", lambda x: math.nan, [1.0], solver=solver)

    @pytest.mark.parametrize(
        "f", [lambda x: -x[0] + x[1] ** 2, lambda x: -(x @ x), lambda x: x[0] ** 3 + x[1] ** 2]
    )
    def test_unbounded(self, solver, f):
        fails("unbounded max_iter stalled saddle", f, [1.0, 1.0], solver=solver, max_iter=60)

    @pytest.mark.parametrize("f", [lambda x: -math.log(x), lambda x: -math.sqrt(x)])
    def test_an_ever_slower_fall(self, solver, f):
        fails("unbounded max_iter", f, 1.0, solver=solver, max_iter=500)

    def test_a_start_on_an_inflection(self, solver):
        fails("unbounded max_iter", lambda x: x**3, 0.0, solver=solver, max_iter=20)

    def test_a_multiple_of_the_gradient(self, solver):
        fails("wrong_gradient", bowl, [3.0, 2.0], lambda x: 2 * A * x, solver=solver, max_iter=300)

    @pytest.mark.filterwarnings("ignore::raphson.ConvergenceWarning")
    @pytest.mark.parametrize(
        ("f", "least"),
        [
            (lambda x: math.fabs(x[0] - 1) + 2 * math.fabs(x[0] + x[1]) + 1, 1),
            (lambda x: float(np.float32(bowl(x - 1.1) + 1)), 1),
            (lambda x: 1e200 * (bowl(x - 1) + 1), 1e200),
        ],
        ids=["kinked", "single precision", "huge"],
    )
    def test_success_means_the_minimum(self, solver, f, least):
        result = rp.minimize(f, [3.0, 2.3], solver=solver, max_iter=60)
        assert not result.success or result.fun == pytest.approx(least, rel=1e-5)

    def test_a_minimum_at_the_end_of_the_domain(self, solver):
        fails(
            "stalled max_iter",
            lambda x: x[0] if x[0] > 1 else math.nan,
            [3.0],
            solver=solver,
            max_iter=300,
        )

    @pytest.mark.parametrize("grad", [lambda x: -A * x, lambda x: A * (x - 1), np.zeros_like])
    def test_a_wrong_gradient(self, solver, grad):
        result = fails("wrong_gradient", bowl, [3.0, 2.0], grad, solver=solver, max_iter=300)
        assert "entry 0" in result.message


def saddle(x):
    return x[0] ** 2 + (x[1] ** 2 - 1) ** 2


@pytest.mark.parametrize("solver", ["gd", "newton", "newton-cg", "bfgs", "lbfgs"])
def test_a_saddle_is_not_a_minimum(solver):
    fails(
        "saddle", saddle, [1.0, 0.0], hess=lambda x: np.diag([2, 12 * x[1] ** 2 - 4]), solver=solver
    )


@pytest.mark.parametrize("start", [[1.0, 0.0], [0.0, 0.0]])
def test_the_default_leaves_a_saddle(start):
    np.testing.assert_allclose(np.abs(rp.minimize(saddle, start).x), [0, 1], atol=1e-8)


@pytest.mark.parametrize("step", [0.2, 0.21, 5.0])
def test_an_overshooting_step_is_divergence(step):
    solver = solvers.GradientDescent(step)
    result = fails("diverged", bowl, [1.0, 1.0], bowl_gradient, solver=solver, max_iter=2000)
    assert "below 2 / L" in result.message


def test_a_callback_sees_each_iteration_and_can_stop_the_run():
    seen = []
    result = rp.minimize(rosen, [-1.2, 1], callback=lambda at: seen.append(at) or at.nit == 3)
    assert (result.status, result.nit, result.success) == ("stopped", 3, False)
    assert [at.fun for at in seen] == [rosen(at.x) for at in seen]


def test_gradient_checker():
    x = np.array([0.3, -2.0, 5.0])
    assert rp.check_gradient(rosen, rosen_der, x)
    assert rp.check_gradient(rosen, lambda x: rosen_der(x) * [1, 1.001, 1], x).wrong == [1]


@pytest.mark.parametrize("name", NAMES[1:])
def test_as_a_scipy_method(name):
    visited = []
    result = optimize.minimize(
        lambda x, centre: (bowl(x - centre), bowl_gradient(x - centre)),
        [5.0, 5.0],
        args=(2.0,),
        jac=True,
        method=resolve(name),
        callback=visited.append,
        options={"maxiter": 5000},
    )
    assert isinstance(result, optimize.OptimizeResult)
    assert (result.success, result.status, len(visited)) == (True, 0, result.nit)
    np.testing.assert_allclose(result.x, 2, atol=1e-6)
    np.testing.assert_allclose(result.jac, bowl_gradient(result.x - 2))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"solver": "fisher"}, "needs a likelihood"),
        ({"solver": "bgfs"}, "choose from"),
        ({"x0": [math.nan]}, "finite"),
        ({"f": lambda x: x}, "one number"),
        ({"grad": lambda x: [1.0, 2.0, 3.0]}, "2 numbers"),
        ({"tol": -1}, "tol"),
    ],
)
def test_bad_arguments(options, cause):
    with pytest.raises(ValueError, match=cause):
        rp.minimize(**{"f": bowl, "x0": [1.0, 1.0]} | options)


def test_limited_memory_in_very_many_variables():
    weights = np.logspace(0, 2, 30_000)
    result = rp.minimize(
        lambda x: 1e20 * weights @ (x - 1) ** 2, 0 * weights, lambda x: 2e20 * weights * (x - 1)
    )
    assert result.success
    np.testing.assert_allclose(result.x, 1, atol=1e-7)


@pytest.mark.parametrize("name", ["bfgs", "lbfgs", "trust"])
def test_scipys_gtol_bounds_the_gradient(name):
    loose, tight = (
        optimize.minimize(
            rosen, [-1.2, 1], jac=rosen_der, method=resolve(name), options={"gtol": g}
        )
        for g in (0.1, 1e-10)
    )
    assert (loose.success, tight.success) == (True, True)
    assert np.abs(rosen_der(tight.x)).max() <= 1e-10 < np.abs(rosen_der(loose.x)).max() <= 0.1


def test_plain_numpy_on_many_rows_is_not_traced_cell_by_cell():
    rng = np.random.default_rng(0)
    X, y, kinds = rng.standard_normal((2000, 3)), rng.standard_normal(2000), []

    def squares(b):
        kinds.append(type(b))
        return np.sum((y - np.dot(X, b)) ** 2)

    found = rp.minimize(squares, np.zeros(3))

    np.testing.assert_allclose(found.x, np.linalg.lstsq(X, y)[0], atol=1e-8)
    assert set(kinds[1:]) == {np.ndarray}
