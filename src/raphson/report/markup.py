"""Pieces of HTML. Whatever text they are given stays text."""

from __future__ import annotations

import base64
import io
import threading
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from html import escape

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from raphson.models.layout import printable

# Text is left to the browser, which has fonts for every script. The salt fixes the ids.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "raphson"}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))
_lock = threading.Lock()  # matplotlib's style and the warning filters are the whole process's


def text(value: object) -> str:
    return escape(printable(value))


def tag(name: str, value: object) -> str:
    return f"<{name}>{text(value)}</{name}>"


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    head = "".join(tag("th", cell) for cell in header)
    body = "".join(
        f"<tr>{tag('th', first)}{''.join(tag('td', cell) for cell in rest)}</tr>"
        for first, *rest in rows
    )
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


@contextmanager
def drawing() -> Iterator[None]:
    """The same pictures whatever style the caller has set."""
    with _lock, matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        yield


def sheet(height: float = 3.6) -> Axes:
    """Axes on a figure of their own, which no window or notebook will show."""
    return Figure((5.2, height), layout="constrained").subplots()


def picture(ax: Axes, caption: str = "") -> str:
    image = io.BytesIO()
    assert isinstance(ax.figure, Figure)
    ax.figure.savefig(image, format="svg", dpi=160, metadata=_NO_METADATA)
    source = f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
    described = f"Plot: {ax.get_ylabel() or 'terms'} against {ax.get_xlabel()}".replace(r"\$", "$")
    below = tag("figcaption", caption) if caption else ""
    return f'<figure><img src="{source}" alt="{text(described)}">{below}</figure>'


def gallery(pictures: Iterable[str]) -> str:
    return f'<div class="pictures">{"".join(pictures)}</div>'
