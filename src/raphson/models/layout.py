"""A heading, notes, a table and some figures, as text and as HTML."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Sequence
from html import escape


class Summary(str):
    """Text that prints as it is at a prompt, and as a table in a notebook."""

    html: str = ""
    parts: tuple[list[str], list[str], list[list[str]], list[str]]

    def to_markdown(self) -> str:
        """The same as Markdown, with a pipe table."""
        from raphson.models.export import markdown_page

        return markdown_page(*self.parts)

    def to_latex(self) -> str:
        """The same as LaTeX paragraphs and a ``tabular``, which need no package."""
        from raphson.models.export import latex_page

        return latex_page(*self.parts)

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.html


def printable(text: object) -> str:
    """Users' text with anything that a terminal would act on spelled out."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def number(value: float, digits: int = 4) -> str:
    if not math.isfinite(value):
        return "" if math.isnan(value) else f"{value:+}"
    if value == 0 or not 1e-4 <= abs(value) < 1e7:
        return f"{value:.{digits - 1}e}" if value else "0"
    return f"{value:.{max(digits - 1 - math.floor(math.log10(abs(value))), 0)}f}"


def p_value(value: float) -> str:
    if math.isnan(value):
        return ""
    return f"{value:.4f}" if value >= 1e-4 else f"{value:.0e}" if value >= 1e-16 else "<1e-16"


def total(value: float) -> str:
    return f"{value:,.2f}" if 10 <= abs(value) < 1e12 else number(value) or "not defined"


def laid_out(
    heading: list[str], notes: Sequence[str], rows: list[list[str]], figures: list[str]
) -> Summary:
    heading = [printable(line) for line in heading]
    rows = [[printable(cell) for cell in row] for row in rows]
    notes = [printable(f"Note: {note}") for note in notes]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = [
        "  ".join(
            [row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=True)]
        ).rstrip()
        for row in rows
    ]
    wrapped = [
        textwrap.fill(note, 88, subsequent_indent="  ", break_on_hyphens=False) for note in notes
    ]
    blocks = [heading, wrapped, table, figures]
    summary = Summary("\n\n".join("\n".join(block) for block in blocks if block))
    summary.parts = heading, notes, rows, figures

    def paragraph(lines: list[str]) -> str:
        return f"<p>{'<br>'.join(map(escape, lines))}</p>" if lines else ""

    def line(row: list[str], tag: str) -> str:
        first = f'<th style="text-align:left;white-space:pre">{escape(row[0])}</th>'
        return f"<tr>{first}{''.join(f'<{tag}>{escape(c)}</{tag}>' for c in row[1:])}</tr>"

    head = "".join(line(row, "th") for row in rows[:1])
    body = "".join(line(row, "td") for row in rows[1:])
    summary.html = (
        f'<div class="tex2jax_ignore mathjax_ignore"><h4>{escape(heading[0])}</h4>'
        f"{paragraph(heading[1:])}{paragraph(notes)}"
        f"<table><thead>{head}</thead><tbody>{body}</tbody></table>"
        f"{paragraph(figures)}</div>"
    )
    return summary
