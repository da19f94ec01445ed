"""Newton's method, carried on until there is a proof: of an optimum, or of separation."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise

from raphson.arrays import Array
from raphson.estimation.state import Estimate, Settings
from raphson.families import Family
from raphson.families.base import Information
from raphson.families.maths import typed
from raphson.inference import existence
from raphson.inference.distant import find_distant_separation
from raphson.inference.rank import SUSPECT, recondition
from raphson.objectives.likelihood import Likelihood
from raphson.optimize.directions import Step
from raphson.optimize.loop import Run, descend, within
from raphson.optimize.objective import Point
from raphson.optimize.result import Iteration, Log
from raphson.optimize.solvers import LBFGS, Newton, NewtonCG, Solver
from raphson.sources import PerRow, Rows
from raphson.sources.base import portable

_ROUNDS = 40

Test = Callable[[Point, Step], bool]


def _crawling(rows: list[Iteration]) -> bool:
    """Newton's method converges only linearly when it chases an optimum at infinity."""
    gaps = [row.gap for row in rows[-3:]]
    return len(rows) > 4 and all(new > 0.2 * old for old, new in pairwise(gaps))


def _close_enough(state: Estimate, settings: Settings) -> Test:
    """The test for Newton's last step.

    Where passes are dear, it is enough that the step leaves the Hessian as it is: the errors
    are then right, and the step all but exact.
    """
    tolerance = settings.tolerance(state.model)

    def test(point: Point, step: Step) -> bool:
        if within(settings.tol or min(tolerance, 1e-12))(point, step):
            return True
        if settings.tol or tolerance < 1e-9 or not within(1e-2)(point, step):
            return False
        return state.model.drift(state.embed(point.x), state.embed(step.vector)) < 1e-3

    return test


def _wide_goal(point: Point) -> float:
    """The decrement that suffices for a penalised fit with no Hessian."""
    return min(1e-2, 1e-7 * point.value)


def _test(state: Estimate, settings: Settings, solver: Solver) -> Test:
    if isinstance(solver, Newton) or settings.tol:
        return _close_enough(state, settings)
    if state.model.ridge is None:
        return within(1e-9)
    return lambda point, step: 0 <= step.decrement <= _wide_goal(point)


def least_pivot(step: Step, solver: Solver) -> float:
    """How well conditioned the Hessian behind a step was, if it was factorised at all."""
    return 1.0 if isinstance(solver, NewtonCG) else step.factor.pivot if step.factor else 0.0


def _information(step: Step) -> Information:
    return "expected" if step.need == "expected" else "observed"


def _has_plateaus(model: Likelihood) -> bool:
    """Whether a row's loss can flatten out. Even where a penalty ensures an optimum, one wild
    cell then makes the decrement tiny long before that optimum is reached."""
    return bool(model.family.shape) or bool(model.family.sides(model.tally.y).any())


def holds(state: Estimate, step: Step) -> bool:
    """Whether a Newton step from the estimate proves that the optimum exists, and is here."""
    model, vector = state.model, state.embed(step.vector)
    if not _has_plateaus(model):
        return True
    return existence.proves_existence(model, state.z, vector, _information(step))


def _suspects(state: Estimate, step: Step) -> PerRow:
    return existence.suspects(state.model, state.z, state.embed(step.vector), _information(step))


def _separable(family: Family, rows: Rows) -> Array:
    return family.separable(rows.y, rows.offset)


def _search(state: Estimate, candidates: PerRow) -> existence.Separation | None:
    """Among the constraints known to be separated, and some of the limiting model's."""
    whole, known = state.whole, state.separation.perfect if state.separation else None
    if not whole.source.local:

        def either(rows: Rows) -> Array:
            if known is None:
                return rows.own(candidates)
            left = existence.at_limit(rows, known) if whole.family.shape else rows
            return typed(rows.own(known) | left.own(candidates))

        return find_distant_separation(whole, portable(either, candidates), state.identified)
    every = fresh = state.model.source.rows.own(candidates)
    if not fresh.any():
        return None
    if known is not None:
        every = whole.source.rows.own(known).copy()
        every[... if whole.family.shape else ~every] |= fresh
    return existence.find_separation(whole, every, state.identified)


def _separate(state: Estimate, candidates: PerRow) -> Estimate | None:
    """The limiting model, if the candidates hold more separated constraints than are known."""
    found = _search(state, candidates)
    if found is None or found.count <= (state.separation.count if state.separation else 0):
        return None
    free, z = state.identified, state.whole.basis.from_user(state.beta).ravel()
    free[found.null.dependent] = False
    z = (z - found.null.vectors @ z[found.null.dependent]) * free
    model = existence.limiting_model(state.whole, found.perfect)
    return replace(state, model=model, z=z, free=free, separation=found)


def _reconditioned(state: Estimate, run: Run) -> Estimate | None:
    if state.model.family.shape or run.point.hessian is None:
        return None
    hessian = state.model(state.z, "expected").hessian
    assert hessian is not None
    if (model := recondition(state.model, hessian, state.free)) is None:
        return None
    return replace(state, model=model, z=model.basis.from_user(state.beta) * state.free)


def _advance(
    state: Estimate, settings: Settings, log: Log, solver: Solver, first: Point | None, least: int
) -> Run:
    """Take at least ``least`` steps, then go on to convergence or to signs of separation."""
    test, earliest = _test(state, settings, solver), log.nit + least
    separable = existence.can_separate(state.model)
    if isinstance(solver, NewtonCG) and first and state.model.ridge and not settings.tol:
        solver = replace(solver, enough=_wide_goal(first) / 4)
    return descend(
        state.restrict(state.model),
        first or state.z[state.free],
        solver,
        log,
        done=lambda point, step: log.nit >= earliest and test(point, step),
        stop=lambda rows: separable and log.nit >= earliest and _crawling(rows),
    )


def maximise(
    state: Estimate, settings: Settings, log: Log, solver: Solver, first: Point | None = None
) -> Estimate:
    """Iterate from ``state``, removing separated constraints as they come to light.

    Each round ends in a proof, a smaller model, better coordinates, or more patience.
    """
    least, searched_all, rebased = 0, False, 0
    for _ in range(_ROUNDS):
        model = state.model
        if len(model.source) == 0:
            return replace(state, status="separated", value=0.0, step=None)
        separable = existence.can_separate(model)
        run = _advance(state, settings, log, solver, first, least)
        state, first = state.after(run), run.point
        if run.status in ("max_iter", "not_finite"):
            return state
        # A stall this close is the floor that rounding sets, not a failure.
        settled = run.converged or (run.status == "stalled" and within(1e-8)(run.point, run.step))
        pivot = least_pivot(run.step, solver)
        proven = settled and pivot > 1e-12 and holds(state, run.step)
        if proven and pivot > SUSPECT:
            return state.accepted()
        if separable and not proven:
            smaller = _separate(state, _suspects(state, run.step))
            if smaller is None and run.status == "stalled" and not searched_all:
                smaller, searched_all = (
                    _separate(state, portable(partial(_separable, model.family))),
                    True,
                )
            if smaller:
                state, first, least = smaller, None, 0
                continue
        if pivot <= SUSPECT and rebased < 3 and (better := _reconditioned(state, run)):
            state, first, rebased = better, None, rebased + 1
            continue
        if proven:
            return state.accepted()
        if run.status == "stalled" or not _has_plateaus(model):
            break
        least = min(least + 3, 12)
    return replace(state, reason="stalled")


def coast(state: Estimate, settings: Settings, log: Log, first: Point) -> Estimate:
    """Come close on gradients alone, with the first Hessian as L-BFGS's preconditioner."""
    if (factor := first.factor) is None:
        return state
    solver, objective = LBFGS(preconditioner=factor.solve), state.restrict(state.model)
    run = descend(objective, first, solver, log, within(1e-2), lambda rows: len(rows) > 10)
    state = state.after(run)
    ahead = state.z + state.embed(run.step.vector)
    return replace(state, z=ahead) if run.converged else state
