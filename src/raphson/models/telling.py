"""The words and terms that weigh most, which a summary lists in place of all of them."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence

import numpy as np

from raphson.arrays import Array
from raphson.formula import Spec
from raphson.formula.words import Vocabulary
from raphson.intake.arrays import MatrixSpec
from raphson.models.layout import number, printable
from raphson.tables import Level

_MOST = 10
_LONGEST = 40
_GLUE = "\0"  # keeps an n-gram and its weight on one line


def largest(places: Array, sizes: Array, most: int) -> Array:
    """The places that have the largest sizes, still in their own order."""
    return places[np.sort(np.argsort(-sizes, kind="stable")[:most])]


def vocabularies(spec: Spec | MatrixSpec) -> dict[str, Vocabulary]:
    """The vocabulary of each ``words()`` term."""
    return spec.vocabularies if isinstance(spec, Spec) else {}


def word_columns(spec: Spec | MatrixSpec) -> Array:
    """A mask of the columns that ``words()`` terms make."""
    mask = np.zeros(len(spec.names), bool)
    for name in vocabularies(spec):
        mask[spec.terms[name]] = True
    return mask


def telling_words(
    spec: Spec | MatrixSpec, estimates: Array, classes: Sequence[Level] | None
) -> list[str]:
    """Lines with each ``words()`` term's largest weights of each sign; none without such a term.

    ``estimates`` is a vector, which points towards the second of any two ``classes``; or it has
    a row for each class; or a row for each class after the first, which is then the reference.
    """
    lines = []
    for name, vocabulary in vocabularies(spec).items():
        weights = np.atleast_2d(estimates)[:, spec.terms[name]]
        noun = "words" if vocabulary.words else "buckets"
        basis = ", less the classes' mean" * (1 < len(weights) < len(classes or ()))
        size = f"{vocabulary.width:,} {noun}"
        lines.append(f"Most telling of the {size} in {printable(name)}{basis}:")
        for title, own, sign in _sides(weights, classes):
            best = np.argsort(-sign * own, kind="stable")[:_MOST]
            entries = [_entry(vocabulary.label(j), own[j]) for j in best if sign * own[j] > 0]
            text = f"  {printable(title)}: {', '.join(entries) or 'none'}"
            wrapped = textwrap.wrap(text, 88, subsequent_indent="    ", break_on_hyphens=False)
            lines += [line.replace(_GLUE, " ") for line in wrapped]
    return lines


def _sides(weights: Array, classes: Sequence[Level] | None) -> list[tuple[str, Array, int]]:
    """A title, weights and the sign that is wanted of them, for each list."""
    if len(weights) == 1:
        up, down = ("positive", "negative")
        if classes is not None and len(classes) == 2:
            up, down = f"for {classes[1]}", f"for {classes[0]}"
        return [(up, weights[0], 1), (down, weights[0], -1)]
    assert classes is not None
    if len(weights) < len(classes):
        # Against the reference alone, each class would claim every word that the reference lacks.
        weights = np.vstack([np.zeros(weights.shape[1]), weights])
        finite = np.where(np.isfinite(weights), weights, 0)
        weights = weights - finite.mean(axis=0)
    return [
        (f"{side} {label}", own, sign)
        for label, own in zip(classes, weights, strict=True)
        for side, sign in (("for", 1), ("against", -1))
    ]


def _entry(word: str, weight: float) -> str:
    shown = word if len(word) <= _LONGEST else word[: _LONGEST - 3] + "..."
    return f"{printable(shown)} ({number(weight, 3)})".replace(" ", _GLUE)
