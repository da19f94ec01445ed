"""Solvers and step rules. Pass a solver, or its name, as ``solver=``."""

from raphson.optimize.search import Armijo, Wolfe
from raphson.optimize.solvers import LBFGS, FisherScoring, Newton, NewtonCG, Solver

__all__ = ["LBFGS", "Armijo", "FisherScoring", "Newton", "NewtonCG", "Solver", "Wolfe"]
