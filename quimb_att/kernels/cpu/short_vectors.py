"""Products of small matrices, with one row's bond along the lanes.

A vector is padded with zeros to whole chunks of 64 bytes, in double precision.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ..compiling import inner
from .instructions import multiply_add, negate_part, splat, swap_pairs, vector_at
from .panels import Pointer
from .simd import shift

CHUNK_BYTES = 64


@intrinsic
def chunk_length(_: Any, start: Any) -> Any:
    count = 8 * CHUNK_BYTES // start.dtype.bitwidth
    return types.intp(start), lambda context, *_: context.get_constant(
        types.intp, count
    )


@intrinsic(prefer_literal=True)
def _weighted_sum(
    _: Any,
    chunks: Any,
    gram: Any,
    out: Any,
    factors: Any,
    factor_step: Any,
    x: Any,
    x_step: Any,
    count: Any,
) -> Any:
    """``out = sum(factors[q] * x[q])`` on some chunks. Returns its squared norm.

    For a ``gram`` matrix the factors are conjugated, and the sum is added to ``out``.
    """
    is_complex = isinstance(x.dtype, types.Complex)
    vector = ir.VectorType(ir.DoubleType(), chunks.literal_value * CHUNK_BYTES // 8)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        out_at, factors_at, factor_stride, x_at, x_stride, terms = args[2:]
        target = vector_at(builder, out_at, terms.type(0), vector)
        # The factors' two parts have a sum each, so the loop needs no shuffle.
        sums = [cgutils.alloca_once(builder, vector) for _ in range(1 + is_complex)]
        for total in sums:
            builder.store(vector(None), total)
        with cgutils.for_range(builder, terms) as loop:
            place = vector_at(builder, x_at, builder.mul(loop.index, x_stride), vector)
            lanes, offset = (
                builder.load(place, align=8),
                builder.mul(loop.index, factor_stride),
            )
            factor = builder.load(builder.gep(factors_at, [offset]))
            for part, total in enumerate(sums):
                number = builder.extract_value(factor, part) if is_complex else factor
                product = splat(builder, number, vector), lanes
                builder.store(
                    multiply_add(builder, builder.load(total), *product), total
                )
        result = builder.load(sums[0])
        if is_complex:
            turned = swap_pairs(builder, builder.load(sums[1]))
            turned = negate_part(builder, turned, int(gram.literal_value))
            result = builder.fadd(result, turned)
        if gram.literal_value:
            result = builder.fadd(result, builder.load(target, align=8))
        builder.store(result, target, align=8)
        kind = ir.FunctionType(vector.element, [vector.element, vector])
        name = f"llvm.vector.reduce.fadd.v{vector.count}f64"
        reduce = cgutils.get_or_insert_function(builder.module, kind, name)
        terms = vector.element(0), builder.fmul(result, result)
        return builder.call(reduce, terms, fastmath=("reassoc", "nsz"))

    number = types.intp
    return types.float64(chunks, gram, out, factors, number, x, number, number), build


@inner
def mix(
    out: Pointer, length: int, factors: Pointer, x: Pointer, x_step: int, count: int
) -> float:
    """``out = sum(factors[q] * x[q])`` over ``count`` vectors. Returns ``|out|**2``."""
    square, at, chunk = 0.0, 0, chunk_length(out)
    while at + chunk < length:
        to, origin = shift(out, at), shift(x, at)
        square += _weighted_sum(2, False, to, factors, 1, origin, x_step, count)
        at += 2 * chunk
    if at < length:
        to, origin = shift(out, at), shift(x, at)
        square += _weighted_sum(1, False, to, factors, 1, origin, x_step, count)
    return square


@inner
def add_gram_row(out: Pointer, length: int, x: Pointer, row: int, count: int) -> None:
    """``out += sum(conj(x[q, row]) * x[q])`` over ``count`` vectors."""
    at, chunk, factors = 0, chunk_length(out), shift(x, row)
    while at + chunk < length:
        to, origin = shift(out, at), shift(x, at)
        _weighted_sum(2, True, to, factors, length, origin, length, count)
        at += 2 * chunk
    if at < length:
        to, origin = shift(out, at), shift(x, at)
        _weighted_sum(1, True, to, factors, length, origin, length, count)
