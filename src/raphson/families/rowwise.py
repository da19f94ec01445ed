"""The commonest losses, as branch-free code that runs on arrays and compiles for scalars.

Each maps the linear predictor, the response and one parameter to the loss, its slope, and
its observed and expected curvature. For a positive mean, the predictor is the mean's log.
"""

from typing import Any

from raphson.families.maths import exp, log, log1p, select

type Four = tuple[Any, Any, Any, Any]


def squares(eta: Any, y: Any, _: float) -> Four:
    residual = eta - y
    one = 0 * y + 1
    return 0.5 * residual * residual, residual, one, one


def logistic(eta: Any, y: Any, _: float) -> Four:
    # Not p - y: p rounds to 1 once eta passes about 37, and the slope would vanish for a row
    # that still pulls on the fit. Everything is formed from the lesser of p and 1 - p.
    odds, upper = exp(-abs(eta)), eta > 0.0
    greater = 1.0 / (1.0 + odds)
    lesser, miss = odds * greater, upper - y
    spread = lesser * greater
    return log1p(odds) + miss * eta, miss - select(upper, lesser, -lesser), spread, spread


def poisson(t: Any, y: Any, _: float) -> Four:
    mean = exp(t)
    return mean - y * t, mean - y, mean, mean


def negative_binomial(t: Any, y: Any, theta: float) -> Four:
    # A logistic loss in log(mean / theta), which stays finite where the mean overflows.
    excess = t - log(theta)
    odds, upper = exp(-abs(excess)), excess > 0
    greater = 1 / (1 + odds)
    p, q = select(upper, greater, odds * greater), select(upper, odds * greater, greater)
    loss = (y + theta) * (log1p(odds) + select(upper, excess, 0.0)) - y * t
    return loss, theta * p - y * q, (y + theta) * p * q, theta * p


def gamma(t: Any, y: Any, _: float) -> Four:
    log_ratio = log(y) - t  # the ratio itself may underflow
    ratio = exp(log_ratio)
    return ratio - 1 - log_ratio, 1 - ratio, ratio, 0 * y + 1


def tweedie(t: Any, y: Any, power: float) -> Four:
    one, two = 1 - power, 2 - power
    fitted, seen = exp(two * t), y * exp(select(y > 0, one * t, 0.0))
    return fitted / two - seen / one, fitted - seen, two * fitted - one * seen, fitted
