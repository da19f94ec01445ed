"""Carrying on a network's training, one batch of rows at a time."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from raphson.errors import ConvergenceError
from raphson.families import NegativeBinomial
from raphson.intake.inputs import Inputs
from raphson.intake.request import Request
from raphson.networks import training
from raphson.networks.assemble import assemble
from raphson.networks.fit import NetworkFit
from raphson.networks.learner import Learner, read_features
from raphson.networks.minibatches import Minibatches
from raphson.networks.options import Options, refuse_unsuited
from raphson.optimize.result import Log
from raphson.optimize.stochastic import Adam, Stochastic
from raphson.runtime import serial_blas


@dataclass(eq=False)
class Stream:
    """It keeps the weights, the solver's memories and the scaling that the first rows set.

    ``learner`` may come from a finished fit, of ``rows`` rows.
    """

    learner: Learner | None = None
    rows: int = 0
    _loss: float = 0.0
    _run: Minibatches | None = field(default=None, repr=False)

    @np.errstate(all="ignore")
    def learn(self, request: Request, inputs: Inputs, options: Options) -> NetworkFit:
        """One pass over new rows. The fit's deviance is theirs."""
        refuse_unsuited(solver := request.solver or Adam())
        if not isinstance(solver, Stochastic) or solver.schedule == "linear" or options.held_out:
            raise ValueError(
                "a stream has no end and no rows to hold out: it needs a stochastic solver, "
                "with no linear schedule and no early stopping"
            )
        with serial_blas:
            if self.learner is None:
                if request.family == NegativeBinomial():
                    raise ValueError("a stream needs its theta: use NegativeBinomial(theta=...)")
                self.learner, problem = Learner.begin(inputs, options, np.float32)
            else:
                features = read_features(inputs).stored_as(dense=not self.learner.layout.sparse)
                problem = self.learner.problem(inputs, features, options.threads)
            learner, n = self.learner, len(problem.rows)
            if self._run is None:
                # The step never falls, so it is shorter than that of a run that will cool.
                step, start = (
                    training.usual_step(learner, solver) / 3,
                    0 if solver.average else None,
                )
                self._run = Minibatches(learner.layout, learner.x, solver, step, 1, start)
            self.rows += n
            ridge = training.usual_ridge(learner, self.rows, self._loss)
            if options.l2 is not None:
                ridge = options.l2 / (self.rows * learner.weight)
            order, batch = solver.order(n, learner.rng), training.usual_batch(solver, n)
            self._loss = float(self._run.epoch(problem, order, batch, learner.gain, ridge).mean())
            if not np.isfinite(x := self._run.answer).all():
                raise ConvergenceError("training diverged. Start again with a shorter step.")
            ended, log = (
                training.Outcome(x, "ongoing", ridge * self.rows / n),
                Log(1, nit=1, nfev=1),
            )
            fit = assemble(request, inputs, learner, problem, ended, log, solver.name)
        return replace(fit, nobs=self.rows)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self._run and self.learner:
            self._run.adopt(self.learner.x)
