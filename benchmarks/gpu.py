"""Logistic fits on one GPU, beside scikit-learn's array-API solver and PyTorch's L-BFGS.

It needs PyTorch, scikit-learn 1.10 or later, and a card with 40 GB at full scale. Each fitter
runs in a process of its own, which makes the same float64 data on the card before it is timed.
"""

import argparse
import os
import time
from functools import cache, partial

from benchmarks.race import Reported, Task, race

SHAPES = [(20_000_000, 100), (1_000_000, 1000)]
TARGET = 3


@cache
def _data(rows, columns, device):
    """Neighbouring columns have a correlation of 0.5, and the predictor a spread of 1.5."""
    import torch

    torch.manual_seed(0)
    kind = {"dtype": torch.float64, "device": device}
    places = torch.arange(columns, **kind)
    root = torch.linalg.cholesky(0.5 ** (places[:, None] - places).abs())
    X = torch.empty(rows, columns, **kind)
    for strip in X.split(2**26 // columns):
        strip.copy_(torch.randn(strip.shape, **kind) @ root.T)
    eta = X @ torch.randn(columns, **kind)
    return X, torch.bernoulli(torch.sigmoid(1.5 * eta / eta.std() - 0.5))


def _raphson(X, y):
    import raphson as rp

    return rp.glm(X, y, family="binomial").estimates


def _scikit_learn(X, y, tol):
    import sklearn
    from sklearn.linear_model import LogisticRegression

    with sklearn.config_context(array_api_dispatch=True):
        model = LogisticRegression(alpha=0, tol=tol, max_iter=10_000).fit(X, y)
    return [float(model.intercept_[0]), *model.coef_[0].tolist()]


def _mean_loss(X, y, coef):
    from torch.nn.functional import binary_cross_entropy_with_logits

    return binary_cross_entropy_with_logits(X @ coef[1:] + coef[0], y)


def _torch_lbfgs(X, y, tol):
    import torch

    coef = X.new_zeros(X.shape[1] + 1, requires_grad=True)
    limits = {"max_iter": 1000, "tolerance_grad": tol, "tolerance_change": 1e-18}
    solver = torch.optim.LBFGS([coef], line_search_fn="strong_wolfe", **limits)

    def closure():
        solver.zero_grad()
        loss = _mean_loss(X, y, coef)
        loss.backward()
        return loss.detach()

    solver.step(closure)
    return coef.tolist()


def _task(rows, columns, device):
    def timed(fit, *settings):
        import torch

        X, y = _data(rows, columns, device)
        wait = partial(torch.cuda.synchronize, X.device) if X.is_cuda else lambda: None
        wait()
        start = time.perf_counter()
        coef = fit(X, y, *settings)
        wait()
        return Reported(time.perf_counter() - start, coef)

    def deviance(coef):
        X, y = _data(rows, columns, device)
        return 2 * rows * float(_mean_loss(X, y, X.new_tensor(coef)))

    rivals = {"scikit-learn lbfgs": _scikit_learn, "PyTorch L-BFGS": _torch_lbfgs}
    peers = {name: partial(timed, fit) for name, fit in rivals.items()}
    return Task(
        partial(timed, _raphson),
        peers,
        deviance,
        lambda: timed(_torch_lbfgs, 1e-10).answer,
        patience=300,
    )


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--device", default="cuda", help="a PyTorch device, such as cuda:1 or cpu")
    parser.add_argument("--scale", type=float, default=1.0, help="the share of the cells to use")
    arguments = parser.parse_args()
    os.environ["SCIPY_ARRAY_API"] = "1"  # scikit-learn needs it set before SciPy is imported

    for rows, columns in SHAPES:
        rows, columns = round(rows * arguments.scale**0.6), round(columns * arguments.scale**0.4)
        print(f"Logistic, {rows:,} x {columns:,} on {arguments.device}", flush=True)
        task, accurate = _task(rows, max(columns, 1), arguments.device), {}
        for t in race(task):
            seconds = "-" if t.seconds is None else f"{t.seconds:.3f} s"
            excess = "" if t.excess is None else f"excess {t.excess:.1e}"
            print(f"  {t.name:<22}{seconds:>9}  {excess:<17}{t.note}", flush=True)
            if t.seconds is not None and t.excess <= task.slack:
                accurate[t.name] = t.seconds
        if (ours := accurate.pop("raphson", None)) and accurate:
            print(
                f"  {min(accurate.values()) / ours:.1f}x the faster peer; the target is {TARGET}x"
            )


if __name__ == "__main__":
    main()
