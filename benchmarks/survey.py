"""Other families, interfaces and sizes, each beside one peer at that peer's defaults.

A coarse search for slow spots, not a race at equal accuracy: python -m benchmarks.survey
"""

import subprocess
import sys
import tempfile
import timeit
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from glum import GeneralizedLinearRegressor, TweedieDistribution
from sklearn.linear_model import LogisticRegression

import raphson as rp
from benchmarks import data

SCRIPT = (
    "import sys, pandas, statsmodels.formula.api as smf;"
    "print(smf.logit(sys.argv[2], pandas.read_csv(sys.argv[1])).fit(disp=0).summary())"
)


def small(rng, folder):
    X, y = data.logistic(rng, 500, 10)
    A, table = sm.add_constant(X), pd.DataFrame(X).add_prefix("x").assign(y=y)
    formula, path = "y ~ " + " + ".join(table.columns[:-1]), str(Path(folder) / "small.csv")
    table.to_csv(path, index=False)
    ours, theirs = rp.glm(formula, table, family="binomial"), smf.logit(formula, table).fit(disp=0)
    row = table.iloc[0].to_dict()
    yield (
        "logistic 500 x 10, arrays",
        lambda: rp.glm(X, y, family="binomial").se,
        "statsmodels",
        lambda: sm.Logit(y, A).fit(disp=0).bse,
    )
    yield (
        "the same, formula",
        lambda: rp.glm(formula, table, family="binomial").se,
        "statsmodels",
        lambda: smf.logit(formula, table).fit(disp=0).bse,
    )
    yield "predict one row", lambda: ours.predict(row), "statsmodels", lambda: theirs.predict(row)

    def process(*arguments):
        return lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True)

    yield (
        "the same, whole command",
        process("-m", "raphson", "fit", path, formula, "--family", "binomial"),
        "statsmodels",
        process("-c", SCRIPT, path, formula),
    )


def large(rng):
    for n, p in ((20_000, 20), (400_000, 30)):
        X = data.correlated(rng, n, p)
        eta = data.signal(rng, X, 0.5)
        counts = rng.poisson(np.exp(eta) * rng.gamma(2, 0.5, n))
        events, amounts, A = data.coin(rng, eta), rng.gamma(2, np.exp(eta)), sm.add_constant(X)

        def ours(y, X=X, **options):
            return lambda: rp.glm(X, y, **options)

        def glum(y, family, X=X):
            return lambda: GeneralizedLinearRegressor(family=family, link="log", alpha=0).fit(X, y)

        size, single = f"{n:,} x {p}", X.astype(np.float32)
        newton = LogisticRegression(C=np.inf, solver="newton-cholesky")
        yield (
            f"logistic {size}, float32",
            ours(events, single, family="binomial"),
            "scikit-learn",
            lambda a=(single, events), m=newton: m.fit(*a),
        )
        yield (
            f"probit {size}",
            ours(events, family="binomial", link="probit"),
            "statsmodels",
            lambda a=(events, A): sm.Probit(*a, check_rank=False).fit(disp=0),
        )
        yield (
            f"gamma {size}",
            ours(amounts, family="gamma", link="log"),
            "glum",
            glum(amounts, "gamma"),
        )
        yield (
            f"Tweedie {size}",
            ours(counts, family=rp.families.Tweedie(1.5)),
            "glum",
            glum(counts, TweedieDistribution(1.5)),
        )
        yield (
            f"negative binomial {size}",
            ours(counts, family="negative_binomial"),
            "statsmodels",
            lambda a=(counts, A): sm.NegativeBinomial(*a, check_rank=False).fit(disp=0),
        )
        table = data.claims(rng, n, (30, 8))
        text = table.astype({"f0": str, "f1": str})
        peer = GeneralizedLinearRegressor(family="poisson", alpha=0, drop_first=True)

        def categories(text=text, peer=peer):
            columns = text.drop(columns="y").astype({"f0": "category", "f1": "category"})
            return peer.fit(columns, text["y"])

        yield (
            f"Poisson, {n:,} rows, text factors",
            lambda t=text: rp.glm("y ~ .", t, family="poisson"),
            "glum",
            categories,
        )


def seconds(call):
    first = timeit.timeit(call, number=1)
    return min(first, *timeit.repeat(call, number=1, repeat=50 if first < 0.05 else 3))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    generator = np.random.default_rng(1)
    with tempfile.TemporaryDirectory() as scratch:
        print("| work | raphson | peer | ratio |\n|---|---|---|---|")
        for rows in (small(generator, scratch), large(generator)):
            for work, ours, peer, theirs in rows:
                a, b = 1e3 * seconds(ours), 1e3 * seconds(theirs)
                print(f"| {work} | {a:.1f} ms | {peer} {b:.1f} ms | {b / a:.1f}x |", flush=True)
