"""Pieces of LLVM IR on vectors, whose complex numbers are interleaved."""

from typing import Any

from llvmlite import ir

_INT32 = ir.IntType(32)


def shuffle(builder: Any, x: Any, order: Any, y: Any = None) -> Any:
    order = list(order)
    mask = ir.Constant(ir.VectorType(_INT32, len(order)), order)
    return builder.shuffle_vector(x, x if y is None else y, mask)


def splat(builder: Any, scalar: Any, vector: ir.VectorType) -> Any:
    first = builder.insert_element(vector(ir.Undefined), scalar, _INT32(0))
    return shuffle(builder, first, [0] * vector.count)


def swap_pairs(builder: Any, x: Any) -> Any:
    return shuffle(builder, x, (i ^ 1 for i in range(x.type.count)))


def as_integers(builder: Any, x: Any) -> tuple[Any, int]:
    bits = 32 if isinstance(x.type.element, ir.FloatType) else 64
    return builder.bitcast(x, ir.VectorType(ir.IntType(bits), x.type.count)), bits


def negate_part(builder: Any, x: Any, part: int) -> Any:
    """Flip the sign of the real (0) or imaginary (1) parts."""
    integers, bits = as_integers(builder, x)
    signs = [(i % 2 == part) << (bits - 1) for i in range(x.type.count)]
    return builder.bitcast(builder.xor(integers, integers.type(signs)), x.type)


def magnitudes(builder: Any, x: Any) -> Any:
    """The absolute values, as integers that sort as they do."""
    integers, bits = as_integers(builder, x)
    return builder.and_(integers, integers.type([(1 << (bits - 1)) - 1] * x.type.count))


def multiply_add(builder: Any, total: Any, x: Any, y: Any) -> Any:
    fuse = ["contract"]
    return builder.fadd(total, builder.fmul(x, y, flags=fuse), flags=fuse)


def vector_at(builder: Any, pointer: Any, index: Any, vector: ir.VectorType) -> Any:
    return builder.bitcast(builder.gep(pointer, [index]), vector.as_pointer())
