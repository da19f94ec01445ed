"""Cut a stream of text into runs of whole rows."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import cache

LONGEST_ROW = 2**26  # beyond which a quotation mark is taken to have been left open


@cache
def _closed(separator: str) -> re.Pattern[bytes]:
    """Text up to the first field that is left open. A quote inside a field is only a character."""
    inside = rb"[^" + re.escape(separator.encode()) + rb"\r\n]"
    field = rb"(?<!" + inside + rb')"[^"]*+(?:""[^"]*+)*+"'
    return re.compile(rb'[^"]*+(?:(?:' + field + rb"|(?<=" + inside + rb')")[^"]*+)*+')


def row_end(data: bytes, stop: int, separator: str | None, start: int = 0) -> int:
    """Where the last whole row before ``stop`` ends. Without a separator, nothing is quoted."""
    while stop > start:
        # A carriage return at the very end may have its line feed still to come.
        end = (data.rfind(b"\n", start, stop) + 1) or (data.rfind(b"\r", start, stop - 1) + 1)
        if end <= start or separator is None or data.find(b'"', start, end) < 0:
            return max(end, start)
        match = _closed(separator).match(data, start, end)
        assert match is not None
        if (stop := match.end()) == end:
            return end
    return start


def runs(blocks: Iterable[bytes], separator: str | None) -> Iterator[bytes]:
    held: list[bytes] = []
    size = tried = 0
    for block in blocks:
        unquoted = separator is None or not (tried or any(b'"' in one for one in (*held, block)))
        if unquoted and (end := block.rfind(b"\n") + 1):  # so the rows are copied only once
            yield b"".join([*held, memoryview(block)[:end]])
            held, size, tried = [block[end:]], len(block) - end, 0
            continue
        held.append(block)
        size += len(block)
        if size < 2 * tried:  # so that a very long row is not searched again at every block
            continue
        data = b"".join(held)
        end = row_end(data, size, separator)
        if not end and size > LONGEST_ROW:
            end = row_end(data, size, None)
        if end:
            yield data[:end]
        held, size, tried = [data[end:]], size - end, 0 if end else size
    if size:
        yield b"".join(held)
