"""A fitted network."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from raphson.arrays import Array
from raphson.families import Family
from raphson.models.fit import Fit
from raphson.models.fitted import Fitted, given_offsets
from raphson.models.layout import Summary, laid_out, total
from raphson.networks.layers import Layer
from raphson.networks.predictor import Network, NetworkPredictor

_LOCAL = (
    "a network's loss has many local minima. These weights are where training stopped, not a "
    "global optimum, and another seed gives others."
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class NetworkFit(Fitted):
    """The result of ``mlp``. It is immutable, and neither it nor its pickle holds any rows.

    ``status`` is ``"converged"`` if training met its stopping rule, which
    ``convergence.message`` names. ``deviance`` is over the ``nobs`` rows that were learnt from.
    ``glm`` is the generalised linear model that a single neuron was solved as, or else None.
    """

    status: str
    deviance: float
    held_out_deviance: float | None
    l2: float
    glm: Fit | None = None

    @classmethod
    def of_glm(cls, glm: Fit) -> NetworkFit:
        shared = "predictor", "response", "status", "nobs", "deviance", "notes", "convergence"
        own = {name: getattr(glm, name) for name in shared}
        return cls(**own, held_out_deviance=None, l2=glm.recipe["l2"], glm=glm)

    def _arrays(self) -> Iterable[Array]:
        network = self.network
        weights = (array for layer in network.layers for array in layer)
        return *weights, network.centre, network.knee, self.convergence.x

    @property
    def network(self) -> Network:
        if isinstance(self.predictor, NetworkPredictor):
            return self.predictor.network
        assert self.glm is not None
        beta, first = np.atleast_2d(self.glm.estimates).T, int(self.predictor.spec.intercept)
        layer = Layer(beta[first:], beta[:first].sum(axis=0))
        return Network((layer,), "relu", *np.zeros((2, len(layer.weights))))

    @property
    def layers(self) -> tuple[Layer, ...]:
        """Each layer's ``weights`` and ``bias``, from ``inputs`` to the linear predictor."""
        return self.network.layers

    @property
    def hidden(self) -> tuple[int, ...]:
        return tuple(len(layer.bias) for layer in self.layers[:-1])

    @property
    def activation(self) -> str | None:
        return self.network.activation if self.hidden else None

    @property
    def inputs(self) -> tuple[str, ...]:
        """The names of the first layer's columns."""
        return self.predictor.spec.names[self.predictor.spec.intercept :]

    @property
    def compressed(self) -> dict[str, tuple[float, float]]:
        """The centre and knee of each input that enters as asinh((x - centre) / knee)."""
        names, centre, knee = self.inputs, self.network.centre, self.network.knee
        return {names[j]: (float(centre[j]), float(knee[j])) for j in np.flatnonzero(knee)}

    @property
    def family(self) -> Family:
        return self.predictor.family

    @property
    def coef(self) -> Any:
        """A single neuron's coefficients, laid out as those of ``glm``."""
        if self.glm is not None:
            return self.glm.coef
        if self.hidden:
            raise AttributeError("a network with hidden layers has no coef: see its layers")
        values = np.vstack(self.layers[0][::-1])
        return self._labelled(values.T if self.family.shape else values[:, 0], "coef")

    def table(self) -> Any:
        """One row a layer, or for a single neuron solved as a GLM, one a coefficient."""
        import pandas as pd

        if self.glm is not None:
            return self.glm.table()
        rows = [(*w.shape, w.size + b.size, self.activation) for w, b in self.layers]
        rows[-1] = (*rows[-1][:3], f"{self.family.link} link")
        names = [*(f"hidden {k + 1}" for k in range(len(rows) - 1)), "output"]
        columns = ["inputs", "neurons", "weights", "activation"]
        return pd.DataFrame(rows, pd.Index(names, name="layer"), columns)

    def summary(self) -> Summary:
        """The layers and how training ended, as text that a notebook shows as HTML."""
        if self.glm is not None:
            return self.glm.summary()
        facts = f"{self.nobs:,} observation{'s' * (self.nobs != 1)}"
        if self.classes and not self.family.shape:
            facts += f"; event: {self.response} = {self.classes[1]}"
        heading = [
            f"Neural network, {self.family.name.replace('_', ' ')} family, l2 = {self.l2:.3g}",
            *([self.formula] if self.formula else []),
            facts,
            f"Status: {self.status.replace('_', ' ')} ({self.convergence.message})",
        ]
        table = self.table()
        rows = [["", *table.columns], *([str(cell) for cell in row] for row in table.itertuples())]
        figures = [f"Deviance {total(self.deviance)} on the rows that were learnt from"]
        if self.held_out_deviance is not None:
            figures.append(f"Deviance {total(self.held_out_deviance)} on those held out")
        return laid_out(heading, [*self.notes, *[_LOCAL] * bool(self.hidden)], rows, figures)

    def predict(
        self,
        new: Any,
        kind: str = "mean",
        *,
        unseen: str = "nan",
        offset: Any = None,
        exposure: Any = None,
    ) -> Array:
        """Each new row's ``"mean"``, ``"link"`` or ``"class"``, with the options of a GLM's."""
        with np.errstate(all="ignore"):
            return self.predictor.predict(new, kind, unseen, given_offsets(offset, exposure))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, atomically. ``raphson.load`` reads it."""
        from raphson.networks.storage import save

        save(self, path)

    def __repr__(self) -> str:
        return (
            f"<NetworkFit {self.formula or 'y ~ X'}: hidden {self.hidden}, {self.family.name}, "
            f"{self.nobs:,} rows, {self.status}>"
        )
