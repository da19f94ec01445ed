"""Between Arrow's arrays and ours, through their buffers.

pyarrow's own conversions, even of a scalar, import pandas, which takes longer than a small fit.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np

from raphson.arrays import Array


def strings(cells: Collection[str]) -> Any:
    import pyarrow as pa

    encoded = [cell.encode() for cell in cells]
    ends = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    buffers = [None, pa.py_buffer(ends), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.large_string(), len(encoded), buffers).cast(pa.string())


def indices(codes: Array) -> Any:
    """Null where a code is -1."""
    import pyarrow as pa

    parts = np.packbits(codes >= 0, bitorder="little"), np.ascontiguousarray(codes, np.int32)
    return pa.Array.from_buffers(pa.int32(), len(codes), list(map(pa.py_buffer, parts)))


def as_numpy(values: Any, dtype: type, missing: float = 0) -> Array:
    """An array, chunked or not, of the Arrow type that matches ``dtype``. It may share memory."""
    chunks = getattr(values, "chunks", [values])
    parts = [_chunk(chunk, dtype, missing) for chunk in chunks if len(chunk)]
    return parts[0] if len(parts) == 1 else np.concatenate([np.empty(0, dtype), *parts])


def _chunk(chunk: Any, dtype: type, missing: float) -> Array:
    valid, data = chunk.buffers()
    span = slice(chunk.offset, chunk.offset + len(chunk))
    own = _bits(data, span) if dtype is bool else np.frombuffer(data, dtype, span.stop)[span]
    return np.where(_bits(valid, span), own, dtype(missing)) if chunk.null_count else own


def _bits(buffer: Any, span: slice) -> Array:
    packed = np.frombuffer(buffer, np.uint8)[span.start // 8 : -(-span.stop // 8)]
    return np.unpackbits(packed, bitorder="little")[span.start % 8 :][: span.stop - span.start] > 0
