"""Each folder imports only from the rows above its own, and small work stays light."""

import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import raphson

ROWS = [
    "errors arrays",
    "runtime jit linalg",
    "tables",
    "families",
    "design",
    "formula",
    "optimize",
    "solvers",
    "sources",
    "objectives",
    "inference",
    "estimation",
    "streams cluster device",
    "intake",
    "models analysis",
    "likelihoods selection tuning margins networks online",
    "distributions plots datasets",
    "report sklearn",
    "cli __main__",
]
ROW = {name: row for row, names in enumerate(ROWS) for name in names.split()}
PACKAGE = Path(raphson.__file__).parent


def imported(path):
    """The parts of raphson that a file imports, anywhere in it."""
    package = ".".join(path.relative_to(PACKAGE.parent).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = ""
            if isinstance(node, ast.ImportFrom):
                prefix = resolve_name("." * node.level + (node.module or ""), package) + "."
            for alias in node.names:
                top, part, *_ = f"{prefix}{alias.name}.".split(".")
                if top == "raphson":
                    # The package's own names lead to the models.
                    yield part if part in ROW else "models"


def test_imports_point_only_upwards():
    wrong = []
    for path in sorted(set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}):
        own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        assert own in ROW, f"{own} has no row"
        wrong += [f"{path} imports {part}" for part in imported(path) if ROW[part] > ROW[own]]

    assert wrong == []


def test_a_small_fit_never_loads_numba():
    script = """
import sys, raphson as rp
assert "numpy" not in sys.modules
data = {"y": [0, 1, 1, 0, 1, 0, 1], "x": [1, 2, 3, 4, 5, 6, 2], "g": list("aaabbbb")}
fit = rp.glm("y ~ x + g", data, family="binomial")
fit.summary(), fit.predict(data), rp.glm(data["x"], data["y"])
assert "numba" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
