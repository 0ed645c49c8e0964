"""Explicit vector arithmetic for numba, one data row to a lane.

LLVM's auto-vectoriser does not keep a matrix product's accumulators in
registers, so the kernels name their vectors. ``Lanes`` is a few registers of
consecutive real or interleaved complex numbers. The operations are portable
LLVM IR, which lowers to whatever vector unit the machine has.
"""

from typing import Any

import llvmlite.binding
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from .instructions import (
    as_integers,
    magnitudes,
    multiply_add,
    negate_part,
    shuffle,
    splat,
    swap_pairs,
    vector_at,
)

_FEATURES = config.CPU_FEATURES
if _FEATURES is None:
    _FEATURES = llvmlite.binding.get_host_cpu_features().flatten()
_WIDE = "+avx512f" in _FEATURES
_REGISTER_BYTES = 64 if _WIDE else 32
# Four accumulators of this size fill half of the register file.
LANES_BYTES = 256 if _WIDE else 64
TILE = 4


class Lanes(types.Type):
    def __init__(self, dtype: types.Number) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


def _real(dtype: types.Number) -> types.Float:
    return getattr(dtype, "underlying_float", dtype)


def _vector_type(dtype: types.Number, n_bytes: int = LANES_BYTES) -> ir.VectorType:
    bits = _real(dtype).bitwidth
    return ir.VectorType(
        ir.FloatType() if bits == 32 else ir.DoubleType(), 8 * n_bytes // bits
    )


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, _vector_type(lanes.dtype))


@intrinsic
def pointer(_: Any, array: Any) -> Any:
    """The first element's address. The caller must keep the array alive."""
    if array.layout != "C":
        raise TypeError("Kernels need C-ordered arrays.")

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.make_array(array)(context, builder, args[0]).data

    return types.CPointer(array.dtype)(array), build


@intrinsic
def shift(_: Any, start: Any, count: Any) -> Any:
    """The pointer ``count`` elements further on."""
    return start(start, types.intp), lambda _, builder, __, args: builder.gep(
        args[0], [args[1]]
    )


@intrinsic
def address(_: Any, start: Any) -> Any:
    return types.intp(start), lambda context, builder, _, args: builder.ptrtoint(
        args[0], context.get_value_type(types.intp)
    )


@intrinsic
def as_reals(_: Any, start: Any) -> Any:
    """The same memory, with complex numbers seen as pairs of reals."""
    result = types.CPointer(_real(start.dtype))
    return result(start), lambda context, builder, _, args: builder.bitcast(
        args[0], context.get_value_type(result)
    )


@intrinsic
def width(_: Any, start: Any) -> Any:
    """How many of this pointer's elements one ``Lanes`` holds."""
    count = 8 * LANES_BYTES // start.dtype.bitwidth
    return types.intp(start), lambda context, *_: context.get_constant(
        types.intp, count
    )


@intrinsic
def zero(_: Any, start: Any) -> Any:
    """Zero lanes of this pointer's type."""
    return Lanes(start.dtype)(start), lambda *_: _vector_type(start.dtype)(None)


@intrinsic
def filled(_: Any, start: Any, value: Any) -> Any:
    """Lanes of this pointer's type, with ``value`` in every real and imaginary part."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        number = context.cast(builder, args[1], value, _real(start.dtype))
        return splat(builder, number, _vector_type(start.dtype))

    return Lanes(start.dtype)(start, value), build


@intrinsic
def load(_: Any, start: Any, index: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = vector_at(builder, args[0], args[1], _vector_type(start.dtype))
        return builder.load(address, align=4)

    return Lanes(start.dtype)(start, types.intp), build


@intrinsic
def store(_: Any, start: Any, index: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = vector_at(builder, args[0], args[1], args[2].type)
        builder.store(args[2], address, align=4)

    return types.none(start, types.intp, value), build


@intrinsic
def add(_: Any, x: Any, y: Any) -> Any:
    return x(x, y), lambda _, builder, __, args: builder.fadd(*args)


@intrinsic
def fma(_: Any, total: Any, x: Any, y: Any) -> Any:
    """``total + x * y``, where ``x`` is lanes or one number."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result, factor, lanes = args
        vector = lanes.type
        if not isinstance(y.dtype, types.Complex):
            if not isinstance(x, Lanes):
                factor = splat(builder, factor, vector)
            return multiply_add(builder, result, factor, lanes)
        real, imaginary = (
            shuffle(builder, factor, (i & ~1 | part for i in range(vector.count)))
            if isinstance(x, Lanes)
            else splat(builder, builder.extract_value(factor, part), vector)
            for part in (0, 1)
        )
        times_i = negate_part(builder, swap_pairs(builder, lanes), 0)
        result = multiply_add(builder, result, real, lanes)
        return multiply_add(builder, result, imaginary, times_i)

    return total(total, x, y), build


@intrinsic
def quotient(_: Any, x: Any, y: Any) -> Any:
    """``x / abs(y.real)``."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        top, bottom = args
        vector = top.type
        if isinstance(y.dtype, types.Complex):
            bottom = shuffle(builder, bottom, (i & ~1 for i in range(vector.count)))
        return builder.fdiv(top, builder.bitcast(magnitudes(builder, bottom), vector))

    return x(x, y), build


@intrinsic
def conj(_: Any, x: Any) -> Any:
    is_complex = isinstance(x.dtype, types.Complex)
    return (
        x(x),
        lambda _, builder, __, args: (
            negate_part(builder, args[0], 1) if is_complex else args[0]
        ),
    )


@intrinsic
def swap(_: Any, x: Any) -> Any:
    """Exchange the real and imaginary parts."""
    return x(x), lambda _, builder, __, args: swap_pairs(builder, args[0])


@intrinsic
def peak(_: Any, so_far: Any, x: Any) -> Any:
    """The larger of ``so_far`` and ``abs(x)``, part by part."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        old, _ = as_integers(builder, args[0])
        new = magnitudes(builder, args[1])
        larger = builder.select(builder.icmp_signed(">", new, old), new, old)
        return builder.bitcast(larger, args[0].type)

    return x(so_far, x), build


@intrinsic
def rescaler(_: Any, peaks: Any) -> Any:
    """The power of two that brings each peak into [1, 2), and its exponent.

    Powers of two scale without rounding, and their logs need no ``log``.
    """

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = args[0].type
        value, bits = as_integers(builder, args[0])
        mantissa, bias = (23, 127) if bits == 32 else (52, 1023)

        def each(number: int) -> Any:
            return value.type([number] * vector.count)

        is_complex = isinstance(peaks.dtype, types.Complex)
        if is_complex:
            other = swap_pairs(builder, value)
            value = builder.select(builder.icmp_signed(">", other, value), other, value)
        exponent = builder.sub(each(bias), builder.lshr(value, each(mantissa)))
        power = builder.shl(builder.add(exponent, each(bias)), each(mantissa))
        results = [builder.bitcast(power, vector), builder.sitofp(exponent, vector)]
        if is_complex:
            reals = [vector.count if i % 2 else i for i in range(vector.count)]
            results = [shuffle(builder, x, reals, vector(None)) for x in results]
        return context.make_tuple(builder, signature.return_type, results)

    return types.UniTuple(peaks, 2)(peaks), build


def _totals(builder: Any, vectors: list[Any]) -> Any:
    """One vector of the sums of several, by a transposing reduction."""
    count = len(vectors)
    while len(vectors) > 1:
        vectors = [
            shuffle(builder, x, range(2 * x.type.count), y)
            for x, y in zip(vectors[::2], vectors[1::2], strict=True)
        ]
    (joined,) = vectors
    while (size := joined.type.count) > count:
        evens, odds = (shuffle(builder, joined, range(i, size, 2)) for i in (0, 1))
        joined = builder.fadd(evens, odds)
    return joined


@intrinsic
def add_dot_tile(_: Any, out: Any, stride: Any, x: Any, y: Any, length: Any) -> Any:
    """``out[p * stride + q] += dot(x[p], y[q])`` for ``TILE`` real rows of each."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        out_at, out_stride, x_at, y_at, count = args
        vector = _vector_type(out.dtype, _REGISTER_BYTES)
        number = count.type

        def row(start: Any, index: int, offset: Any) -> Any:
            offset = builder.add(builder.mul(count, number(index)), offset)
            return builder.load(vector_at(builder, start, offset, vector), align=4)

        at_once = TILE if _WIDE else TILE // 2
        for first in range(0, TILE, at_once):
            pairs = [(p, q) for p in range(first, first + at_once) for q in range(TILE)]
            sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in pairs]
            step = number(vector.count)
            with cgutils.for_range_slice(builder, number(0), count, step) as (at, _):
                for (p, q), total in zip(pairs, sums, strict=True):
                    terms = builder.load(total), row(x_at, p, at), row(y_at, q, at)
                    builder.store(multiply_add(builder, *terms), total)
            totals = _totals(builder, [builder.load(total) for total in sums])
            for p in range(at_once):
                part = shuffle(builder, totals, range(p * TILE, (p + 1) * TILE))
                offset = builder.mul(out_stride, number(first + p))
                address = vector_at(builder, out_at, offset, part.type)
                total = builder.fadd(builder.load(address, align=4), part)
                builder.store(total, address, align=4)

    return types.none(out, types.intp, x, y, types.intp), build
