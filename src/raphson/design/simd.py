"""What kernels need and Numba cannot be asked for, written as LLVM instructions.

LLVM maps the four-lane vectors to whatever the processor has.
"""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 4
_VECTOR, _INT = ir.VectorType(ir.DoubleType(), LANES), ir.IntType(32)


def _spread(b: Any, value: Any) -> Any:
    one = b.insert_element(_VECTOR([0.0] * LANES), value, _INT(0))
    return b.shuffle_vector(one, one, ir.VectorType(_INT, LANES)([0] * LANES))


def _add(b: Any, to: Any, *factors: Any) -> None:
    value = b.fmul(*factors, flags=["contract"]) if len(factors) == 2 else factors[0]
    b.store(b.fadd(b.load(to, align=8), value, flags=["contract"]), to, align=8)


def _prefetch(context: Any, array: Any, cell: Any) -> Any:
    """Start loading a cell of a contiguous array. One past the array's end is harmless."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [address, _INT(0), _INT(2), _INT(1)])
        return context.get_dummy_value()

    return types.void(array, types.intp), emit


def _add_four(context: Any, out: Any, at: Any, share: Any, x: Any, start: Any) -> Any:
    """out[at:at+4] += share * x[start:start+4], for contiguous float64 vectors."""

    def emit(context: Any, b: Any, signature: Any, arguments: Any) -> Any:
        def four(k: int) -> Any:
            data = context.make_array(signature.args[k])(context, b, arguments[k]).data
            return b.bitcast(b.gep(data, [arguments[k + 1]]), _VECTOR.as_pointer())

        _add(b, four(0), _spread(b, arguments[2]), b.load(four(3), align=8))
        return context.get_dummy_value()

    return types.void(out, types.uint64, types.float64, x, types.uint64), emit


def _tile(groups: int) -> Any:
    """out[i:i+4, j:j+4*groups] += x[:m, i:i+4].T @ x[:m, j:j+4*groups], in registers.

    Both matrices are float64 in C order, and equally wide.
    """

    def emit(context: Any, b: Any, signature: Any, arguments: Any) -> Any:
        x, out = (context.make_array(signature.args[k])(context, b, arguments[k]) for k in (0, 1))
        (m, i, j), width = arguments[2:], b.extract_value(out.shape, 1)

        def cell(array: Any, row: Any, column: Any, across: int) -> Any:
            return b.gep(b.gep(array.data, [b.add(b.mul(row, width), column)]), [i.type(across)])

        def group(array: Any, row: Any, k: int) -> Any:
            return b.bitcast(cell(array, row, j, LANES * k), _VECTOR.as_pointer())

        zero = _VECTOR([0.0] * LANES)
        sums = [[cgutils.alloca_once_value(b, zero) for _ in range(groups)] for _ in range(4)]
        with cgutils.for_range(b, m) as loop:
            right = [b.load(group(x, loop.index, k), align=8) for k in range(groups)]
            for down, row in enumerate(sums):
                left = _spread(b, b.load(cell(x, loop.index, i, down)))
                for total, other in zip(row, right, strict=True):
                    _add(b, total, left, other)
        for down, row in enumerate(sums):
            for k, total in enumerate(row):
                _add(b, group(out, b.add(i, i.type(down)), k), b.load(total))
        return context.get_dummy_value()

    def typed(context: Any, x: Any, out: Any, m: Any, i: Any, j: Any) -> Any:
        return types.void(x, out, types.intp, types.intp, types.intp), emit

    return intrinsic(typed)


prefetch, add_four = intrinsic(_prefetch), intrinsic(_add_four)
tile_one, tile_two, tile_three = _tile(1), _tile(2), _tile(3)
