"""From a coefficient for every cell to the same model in a fit's reference coding."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np

from raphson.arrays import Array
from raphson.formula import Spec
from raphson.formula.layout import codings, pieces
from raphson.online.terms import Terms


def _tables(terms: Terms, spec: Spec, beta: Array) -> list[Array]:
    """Each term's coefficients, with an axis for each variable and a last one for the outputs."""
    cells = defaultdict(list)
    for (k, *codes), column in terms.cells.items():
        cells[k].append([*codes, column])
    tables = []
    for k, term in enumerate(terms.structure):
        own, width = terms.crossed[k], terms.widths[k]
        names = [*own, *(name for name in term if name not in own)]
        shape = [spec.predictors[name].width(False) for name in names]
        if own:
            *codes, first = np.array(cells[k]).T
            table = np.zeros((*shape[: len(own)], width, beta.shape[1]))
            table[*codes] = beta[first[:, None] + np.arange(width)]
            table = table[np.ix_(*(terms.factors[name].order() for name in own))]
        else:
            table = beta[terms.starts[k] :][:width]
        tables.append(table.reshape(*shape, -1).transpose(*np.argsort(names), -1))
    return tables


def recoded(terms: Terms, spec: Spec, beta: Array) -> Array:
    """Split each term into its value at the reference levels and the differences from it, and
    gather those pieces as the fit's blocks do. Axes are in the order of the variables' names."""
    factors, variables = set(terms.factors), spec.predictors
    sums: dict[frozenset[str], Any] = defaultdict(float, {frozenset(): beta[terms.dense]})
    for term, table in zip(terms.structure, _tables(terms, spec, beta), strict=True):
        for piece in pieces(term, factors):
            part = table
            for axis, name in reversed(list(enumerate(sorted(term)))):
                if name in factors:
                    base = part.take([variables[name].reference], axis)
                    part = part - base if name in piece else base.squeeze(axis)
            sums[frozenset(piece)] = sums[frozenset(piece)] + part
    spanned: set[frozenset[str]] = {frozenset()} if terms.intercept else set()
    blocks = [sums[frozenset()][None] if terms.intercept else beta[:0]]
    for term in terms.structure:
        for coding in codings(term, factors, spanned):
            names = tuple(sorted(dict(coding)))
            whole = {name for name, reduced in coding if name in factors and not reduced}
            block: Any = sum(
                np.expand_dims(
                    sums[frozenset(piece)], tuple(a for a, n in enumerate(names) if n not in piece)
                )
                for piece in pieces(names, whole)
            )
            for name, reduced in coding:
                if reduced:
                    block = np.delete(block, variables[name].reference, names.index(name))
            axes = [names.index(name) for name, _ in reversed(coding)]
            blocks.append(block.transpose(*axes, -1).reshape(-1, beta.shape[1]))
    return np.concatenate(blocks)
