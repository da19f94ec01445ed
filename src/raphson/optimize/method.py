"""What every named method has."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

from raphson.optimize.directions import Direction
from raphson.optimize.search import SEARCHES, Armijo, Search


@dataclass(frozen=True)
class Solver(ABC):
    """``search`` is a step rule, or one of the names "armijo", "wolfe" and "exact"."""

    search: Search | str = field(default=Armijo(), kw_only=True)

    name: ClassVar[str]
    max_iter: ClassVar[int] = 2000

    def __post_init__(self) -> None:
        if not callable(self.search) and self.search not in SEARCHES:
            raise ValueError(
                f"there is no search {self.search!r}; choose from {', '.join(SEARCHES)}"
            )

    @property
    def rule(self) -> Search:
        return SEARCHES[self.search] if isinstance(self.search, str) else self.search

    @abstractmethod
    def direction(self) -> Direction:
        """Fresh state for one run."""

    def __call__(
        self,
        fun: Callable[..., Any],
        x0: Any,
        args: tuple[Any, ...] = (),
        *,
        jac: Any = None,
        hess: Any = None,
        hessp: Any = None,
        bounds: Any = None,
        constraints: Any = (),
        callback: Any = None,
        tol: float | None = None,
        gtol: float | None = None,
        maxiter: int | None = None,
        disp: bool = False,
    ) -> Any:
        """Serve as the ``method`` of ``scipy.optimize.minimize``.

        As in SciPy, ``gtol`` ends the run once no entry of the gradient is larger.
        """
        from raphson.optimize.scipy_method import run

        if bounds is not None or constraints:
            raise ValueError(f"the {self.name} solver takes no bounds or constraints")
        result = run(self, (fun, jac, hess, hessp), x0, args, callback, tol, gtol, maxiter)
        if disp:
            print(result.message)
        return result
