"""Every solver on raw columns, the race between them, and its pictures."""

import numpy as np
import pytest
import reference
from matplotlib.figure import Figure
from scipy.optimize import rosen
from typer.testing import CliRunner

import raphson as rp
from raphson.cli.commands import app
from raphson.datasets import anes96
from raphson.models.compare import EVERY
from raphson.solvers import GradientDescent, Momentum, Newton

IDS = "birthwt_logit saheart_all saheart_probit insurance_offset "
IDS += "whiteside_interaction womenlf_multinomial cats_gamma_identity"
CHOSEN = [case for case in reference.CASES if case["id"] in IDS.split()]
OBJECTS = [
    GradientDescent(search="exact"),
    GradientDescent(0.3),
    Momentum(nesterov=True),
    Newton(search="wolfe"),
]


@pytest.mark.parametrize(
    "solver", [*EVERY[1:], "irls", *OBJECTS], ids=lambda s: getattr(s, "name", s)
)
@pytest.mark.parametrize("case", CHOSEN, ids=lambda case: case["id"])
def test_each_solver_reaches_rs_optimum(case, solver):
    fit, want = reference.fit(case, solver=solver), case["expected"]
    assert fit.status == "converged"
    assert np.abs((fit.coef.to_numpy().T - want["coef"]) / want["se"]).max() < 1e-4
    np.testing.assert_allclose(fit.se.T, want["se"], rtol=1e-4)


def test_an_overshooting_step_is_reported():
    with pytest.warns(rp.ConvergenceWarning, match="overshoots"):
        fit = reference.fit(CHOSEN[0], solver=GradientDescent(50), max_iter=300)
    assert fit.status == "not_converged"


def test_the_race():
    race = rp.compare(reference.fit(next(case for case in CHOSEN if case["id"] == "birthwt_logit")))
    assert list(race.table.index) == list(EVERY)
    assert race.table["gap"].max() < 1e-9
    assert race.table["iterations"]["newton"] < race.table["iterations"]["gd"]
    assert race.table["passes"]["newton-cg"] > 2 * race.table["iterations"]["newton-cg"]


def test_the_command(tmp_path):
    arguments = ["compare", str(anes96()), "vote ~ age + income", "--family", "binomial"]
    done = CliRunner().invoke(app, [*arguments, "--plot", str(tmp_path / "race.png")])
    assert done.exit_code == 0
    assert done.stdout.split()[:5] == ["solver", "iterations", "passes", "seconds", "gap"]
    assert done.stdout.count("converged") == len(EVERY)
    assert (tmp_path / "race.png").read_bytes().startswith(b"\x89PNG")


def test_plots_draw_the_iterates():
    first, second, third = Figure().subplots(1, 3)
    result = rp.minimize(rosen, [-1.2, 1])
    assert rp.plots.paths(rosen, result, ax=first) is first
    np.testing.assert_array_equal(first.lines[0].get_xydata()[0], [-1.2, 1])
    assert rp.plots.gap(result, optimum=0, ax=second).lines[0].get_ydata()[0] == pytest.approx(24.2)
    web = rp.plots.cobweb(np.cos, rp.fixed_point(np.cos, 1.0), ax=third).lines[2].get_xydata()
    np.testing.assert_allclose(web[:3], [[1, 1], [1, np.cos(1)], [np.cos(1), np.cos(1)]])


@pytest.mark.parametrize("solver", ["fisher", "gd", "bfgs"])
def test_named_solvers_reach_firths_estimate(solver):
    case = next(case for case in reference.CASES if case["id"] == "complete_separation_firth")
    fit = reference.fit(case, solver=solver)
    assert fit.convergence.history["method"].iloc[-1] == solver
    np.testing.assert_allclose(fit.coef, case["expected"]["coef"], atol=1e-4)
    with pytest.raises(ValueError, match="exact Hessian"):
        reference.fit(case, solver="newton")
