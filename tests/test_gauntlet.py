"""Hard but ordinary problems, judged against truths that raphson had no part in.

Set GAUNTLET_SEEDS to run more seeds than the default two.
"""

import os
import warnings

import numpy as np
import pytest
from gauntlet import KINDS, Outcome, judge, problems
from more_kinds import MORE_KINDS
from scipy import sparse

import raphson as rp

SEEDS = range(int(os.environ.get("GAUNTLET_SEEDS", "2")))


def attempt(problem, X, **options):
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", rp.RaphsonWarning)
            fit = rp.glm(
                X,
                problem.y,
                family=problem.family,
                link=problem.link,
                weights=problem.weights,
                offset=problem.offset,
                **options,
            )
    except rp.DataError:
        return None, Outcome(diagnosis="invalid")
    diagnosis = {"converged": None, "separated": "no_mle"}.get(fit.status, "not_converged")
    if fit.aliased and diagnosis is None:
        fitted = fit.predict(X, offset=problem.offset)
        return fit, Outcome(diagnosis="rank_deficient", fitted=fitted)
    diverging = [fit.terms.index(name) for name in fit.diverging]
    return fit, Outcome(fit.coef.to_numpy().T, diagnosis, diverging)


def check(problem, X, **options):
    fit, outcome = attempt(problem, X, **options)
    verdict = judge(problem, outcome)
    assert verdict.grade == "right", (verdict, outcome)
    if problem.verdict == "optimum":
        np.testing.assert_allclose(fit.se.to_numpy().T, problem.se, rtol=1e-3)
    if problem.verdict == "no_mle":
        assert set(outcome.diverging) == problem.diverging
        assert not np.isnan(fit.predict(X)).any()
    if problem.verdict == "rank_deficient":
        assert fit.rank == problem.rank


@pytest.fixture(
    scope="module",
    params=[(kind, seed) for seed in SEEDS for kind in KINDS + MORE_KINDS],
    ids=lambda param: f"{param[0][0].__name__}-{param[1]}",
)
def problem(request):
    kind, seed = request.param
    return next(problems(seed, [kind]))


def test_dense(problem):
    check(problem, problem.X)


def test_dense_in_compiled_blocks(problem, large_paths):
    check(problem, np.asfortranarray(problem.X))


def test_sparse(problem, large_paths):
    check(problem, sparse.csr_array(problem.X))


def test_with_levels_eliminated(problem, eliminated_paths):
    check(problem, sparse.csr_array(problem.X))


@pytest.mark.parametrize("solver", ["newton", "fisher", "newton-cg", "lbfgs"])
def test_chosen_solver(problem, solver):
    check(problem, problem.X, solver=solver)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_from_parts_that_return_only_sums(problem, distant, form):
    check(problem, form(problem.X))
