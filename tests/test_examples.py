"""The examples run and print the worked values, and the manual's code runs."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PRINTS = {
    "fixed_point": ["2.121827", "L = 0.8478; x = -0.3678794412", "linear, ratio 0.6817"],
    "square_root": ["1.414213562373095", "order 2, constant 0.353"],
    "multinomial_counts": ["0.3571", "0.06403", "0.04908", "0.01770", "0.06664"],
    "information": ["62.5000", "0.2500", "0.0625", "p = 0.6667", "at least 0.0900"],
}


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.py")), ids=lambda p: p.stem)
def test_example(path, capsys):
    runpy.run_path(str(path))
    printed = capsys.readouterr().out
    assert [text for text in PRINTS[path.stem] if text not in printed] == []


@pytest.mark.filterwarnings("ignore::raphson.RaphsonWarning")
@pytest.mark.parametrize(
    "page",
    ["README.md", "docs/models.md", "docs/inference.md", "docs/warnings.md", "docs/optimisers.md"],
)
def test_a_page_prints_what_it_shows(page, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(
        r"```python\n(.*?)```\n(?:\n```text\n(.*?)```)?", (ROOT / page).read_text("utf-8"), re.S
    )
    assert blocks
    names = {}
    for code, shown in blocks:
        exec(code, names)
        printed = capsys.readouterr().out
        assert not shown or printed.split() == shown.split()
