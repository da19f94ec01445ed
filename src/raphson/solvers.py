"""Solvers and step rules. Pass a solver, or its name, as ``solver=``."""

from raphson.optimize.search import Armijo, Exact, Wolfe
from raphson.optimize.solvers import (
    BFGS,
    LBFGS,
    FisherScoring,
    GradientDescent,
    Momentum,
    Newton,
    NewtonCG,
    Solver,
    TrustRegion,
)
from raphson.optimize.theory import (
    fixed_point_bound,
    gradient_descent_iterations,
    newton_iterations,
)

__all__ = [
    "BFGS",
    "LBFGS",
    "Armijo",
    "Exact",
    "FisherScoring",
    "GradientDescent",
    "Momentum",
    "Newton",
    "NewtonCG",
    "Solver",
    "TrustRegion",
    "Wolfe",
    "fixed_point_bound",
    "gradient_descent_iterations",
    "newton_iterations",
]
