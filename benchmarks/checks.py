"""What the verdicts cost: python -m benchmarks.checks"""

import timeit
import warnings
from unittest import mock

import numpy as np

import raphson as rp
from benchmarks import data, glm
from raphson.estimation import sampled
from raphson.inference import existence


def best(*fits):
    """Each one's least time, with their runs interleaved so that drift hits all alike."""
    return np.min([[timeit.timeit(fit, number=1) for fit in fits] for _ in range(12)], axis=0)


def healthy():
    """Rank is read off the Hessian for nothing, so the proof of existence is what is left out."""
    for build in (glm.logistic, glm.awkward, glm.wide, glm.poisson, glm.multinomial):
        fit = build(np.random.default_rng(0)).ours

        def unchecked(fit=fit):
            with (
                mock.patch.object(existence, "proves_existence", return_value=True),
                mock.patch.object(sampled, "proves_existence", return_value=True),
            ):
                fit()

        with_checks, without = best(fit, unchecked)
        print(f"{build.__doc__}: checks cost {with_checks / without - 1:+.0%}")


def separated():
    table = data.claims(np.random.default_rng(0), 1_000_000)
    for family, y in (("poisson", table["y"]), ("binomial", table["y"] > 0)):
        for levels in (1, 100):
            whole = table.assign(y=y * 1.0)
            emptied = whole.assign(y=whole["y"] * (table["f0"].cat.codes < 500 - levels))

            def fit(rows, family=family):
                return lambda: rp.glm("y ~ .", rows, family=family)

            assert len(fit(emptied)().diverging) == levels
            usual, slow = best(fit(whole), fit(emptied))
            print(
                f"{family}, {levels} of 650 levels separated: "
                f"{slow:.2f} s, healthy {usual:.2f} s, {slow / usual:.1f}x"
            )


if __name__ == "__main__":
    warnings.simplefilter("ignore", rp.SeparationWarning)
    healthy()
    separated()
