"""From a request to a fitted network."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from raphson import errors
from raphson.errors import Alert
from raphson.families import NegativeBinomial, Poisson
from raphson.intake.inputs import Inputs
from raphson.intake.request import Request
from raphson.models import verdicts
from raphson.networks import training
from raphson.networks.fit import NetworkFit
from raphson.networks.learner import Learner
from raphson.networks.options import Options
from raphson.networks.predictor import NetworkPredictor
from raphson.networks.problem import Problem
from raphson.networks.training import Holdout, Outcome
from raphson.optimize.result import Iteration, Log, Result
from raphson.optimize.stochastic import Adam, Stochastic

_ENDINGS = {
    "level": ("converged", "the training loss levelled off"),
    "held_out": ("converged", "stopped early, at the least held-out loss"),
    "stationary": ("converged", "the gradient vanished"),
    "stalled": ("converged", "no step along the search direction lowered the loss"),
    "max_iter": ("not_converged", "the loss had not levelled off. Train for longer"),
    "diverged": ("not_converged", "training diverged. Give a shorter step"),
    "ongoing": ("not_converged", "still learning from a stream"),
}


def train(
    request: Request,
    inputs: Inputs,
    options: Options,
    watch: Callable[[Iteration], None] | None = None,
) -> tuple[NetworkFit, list[Alert], Learner]:
    """The fit, what the user should be told of it, and the means to train it further."""
    if not (options.hidden or inputs.design.intercept):
        raise ValueError("a single neuron needs its intercept for early stopping")
    family = inputs.response.family
    if isinstance(family, NegativeBinomial) and family.theta is None:
        family = replace(family, theta=_theta(request, inputs, options))
        inputs = replace(inputs, response=replace(inputs.response, family=family))
    solver, holdout, nobs = request.solver or Adam(), None, inputs.nobs
    stochastic = isinstance(solver, Stochastic)
    learner, problem = Learner.begin(inputs, options, np.float32 if stochastic else np.float64)
    if options.held_out:
        problem, holdout, held = training.hold_out(problem, options.held_out, learner.rng)
        frequency = inputs.extras.get("frequency")
        nobs -= len(held) if frequency is None else int(frequency[held].sum())
    n = len(problem.rows)
    ridge = None if options.l2 is None else options.l2 / (n * learner.weight)
    log = Log(solver.max_iter if request.max_iter is None else request.max_iter, watch)
    if isinstance(solver, Stochastic):
        if request.max_iter is None:  # an epoch of few rows is few updates
            updates = 0 if solver.schedule == "linear" else 32_000
            usual = max(log.max_iter, updates * training.usual_batch(solver, n) // n)
            log.max_iter = solver.epochs or usual
        ended = training.by_minibatches(learner, problem, solver, ridge, holdout, request.tol, log)
    else:
        ended = training.by_full_batches(learner, problem, solver, ridge, holdout, request.tol, log)
    if holdout and holdout.x is not None:
        ended = ended._replace(x=holdout.x)
    learner.x = ended.x.astype(np.float32)
    how = (
        f"{solver.name}, {log.nit:,} {'epoch' if stochastic else 'iteration'}{'s' * (log.nit != 1)}"
    )
    fit = assemble(request, inputs, learner, problem, ended, log, how, holdout)
    alerts: list[Alert] = []
    if inputs.missing:
        alerts.append((errors.MissingDataWarning, verdicts.missing(inputs)))
    if names := list(fit.compressed):
        alerts.append((None, f"heavy tails were drawn in by asinh: {verdicts.listed(names)}."))
    fit = replace(fit, nobs=nobs, notes=tuple(message for _, message in alerts))
    if fit.status == "not_converged":
        alerts.append((errors.ConvergenceWarning, f"{fit.convergence.message}."))
    return fit, alerts, learner


def assemble(
    request: Request,
    inputs: Inputs,
    learner: Learner,
    problem: Problem,
    ended: Outcome,
    log: Log,
    how: str,
    holdout: Holdout | None = None,
) -> NetworkFit:
    n, loss = len(problem.rows), problem.loss(ended.x)
    status, why = _ENDINGS[ended.reason]
    x = ended.x.astype(float)
    weights, l2 = x[learner.layout.biases :], float(ended.ridge * n * learner.weight)
    fun = learner.weight * loss + l2 / 2 * float(weights @ weights)
    counts, rows = (log.nit, log.nfev), tuple(log.rows)
    offsets = {
        role: source if isinstance(source, str) else None
        for role, source in request.extras.items()
        if role in ("offset", "exposure")
    }
    network, response = learner.network(x), inputs.response
    scale = 2 * learner.weight * learner.unit * learner.unit
    return NetworkFit(
        predictor=NetworkPredictor.of(
            inputs.spec, learner.family, response.classes, offsets, network
        ),
        response=response.name,
        status=status,
        nobs=inputs.nobs,
        deviance=scale * loss,
        held_out_deviance=scale * holdout.problem.loss(ended.x) if holdout else None,
        l2=l2,
        notes=(),
        convergence=Result(
            network.flat, fun, status, f"{how}: {why}", *counts, math.nan, "estimate", rows
        ),
    )


def _theta(request: Request, inputs: Inputs, options: Options) -> float:
    """The most likely theta at the means of a Poisson network, which are right for any theta."""
    from scipy.optimize import minimize_scalar

    y, weights = inputs.response.y, 1.0 if inputs.weights is None else inputs.weights
    counted = replace(inputs, response=replace(inputs.response, family=Poisson()))
    outputs = train(request, counted, options)[0].network.outputs(inputs.design)[:, 0]
    eta = Poisson().shifted(outputs, inputs.offset)

    def misfit(log_theta: float) -> float:
        family = NegativeBinomial(math.exp(log_theta))
        deviance = 2 * np.sum(weights * (family.terms(eta, y, None).loss + family.constant(y)))
        return -family.loglik(y, weights, lambda values: float(np.sum(values)), deviance)

    return math.exp(minimize_scalar(misfit, bounds=(-7, 14), method="bounded").x)
