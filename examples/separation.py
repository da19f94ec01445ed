"""The README's picture: a model with no finite estimate, beside Firth's.

No Democrat at either end of the ideological scale meant to vote for Dole in 1996.

    python examples/separation.py docs/separation.png
"""

import argparse

import matplotlib.pyplot as plt
import pandas as pd

import raphson as rp
from raphson.datasets import anes96

parser = argparse.ArgumentParser(description="Draw a separated fit beside Firth's estimate.")
parser.add_argument("picture", nargs="?", default="separation.png", help="where the plot goes")
given = parser.parse_args()

democrats = pd.read_csv(anes96()).query("party == 'Democrat'")
formula = "vote ~ C(ideology, ref=4)"
fits = {
    "Maximum likelihood": rp.glm(formula, democrats, family="binomial"),
    "firth=True": rp.glm(formula, democrats, family="binomial", firth=True),
}

figure, panels = plt.subplots(1, 2, figsize=(8.5, 3), sharey=True, layout="constrained")
for ax, (name, fit) in zip(panels, fits.items(), strict=True):
    ax.set_xlim(-6, 4)
    rp.plots.forest(fit, limits=fit.conf_int(method="profile"), ax=ax)
    ax.set_title(f'{name}: status "{fit.status}"', fontsize="medium")
    ax.set_xlabel("log odds ratio and 95% profile interval")
scale = ["extremely liberal", "liberal", "slightly liberal"]
scale += [name.replace("liberal", "conservative") for name in reversed(scale)]
panels[0].set_yticks(range(len(scale)), scale, fontsize="medium")
figure.suptitle("Democrats' odds of voting for Dole in 1996, against those of moderate Democrats")
figure.savefig(given.picture, dpi=130)
