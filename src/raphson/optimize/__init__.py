"""Solvers: a direction, a step rule and a stopping test in one loop. They know no statistics."""
