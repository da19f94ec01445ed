import importlib

import pytest

from raphson.design import block, levels
from raphson.runtime import loading
from raphson.sources import memory


@pytest.fixture(autouse=True)
def fresh_process(monkeypatch):
    """What earlier tests have fitted does not choose this one's path."""
    monkeypatch.setattr(loading, "_seen", 0)


@pytest.fixture
def large_paths(monkeypatch):
    """Send small data down the routes of large data: codes, kernels, blocks and threads."""
    monkeypatch.setattr(block, "_SMALL", -1)
    monkeypatch.setattr(loading, "AT_ONCE", 0)
    monkeypatch.setattr(memory, "_ROWS", 150)


@pytest.fixture
def eliminated_paths(large_paths, monkeypatch):
    """The same, with the levels of any factor eliminated apart, as those of a large one are."""
    monkeypatch.setattr(levels, "FEWEST", 1)
    monkeypatch.setattr(levels, "SHARE", 0)


@pytest.fixture(params=["small", "large", "eliminated"])
def either_path(request):
    if request.param != "small":
        request.getfixturevalue(f"{request.param}_paths")


@pytest.fixture
def distant(monkeypatch):
    """Fit from a store of parts, which returns only sums."""
    from parts import scattered

    from raphson.models import assemble

    fit_request, glm = assemble.fit_request, importlib.import_module("raphson.models.glm")
    monkeypatch.setattr(
        glm,
        "fit_request",
        lambda request, inputs, *rest: fit_request(request, scattered(inputs), *rest),
    )
