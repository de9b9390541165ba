# mypy: disable-error-code="no-untyped-def"
"""A vector of 64 float32 for Numba, with arithmetic, loads, stores and exp2.

LLVM maps it onto the registers that the CPU has (AVX-512, AVX2, NEON), so the kernels' speed does not depend on a
loop being vectorised automatically. It spans several registers, whose operations hide each other's latency.
"""

import operator

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 64
_FLOATS, _INTS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES)
_FMA_FLAGS = ("contract",)
_EXP2_POLYNOMIAL = (0.00132647273, 0.00967151305, 0.0555073375, 0.240222421, 0.693146978, 1.0)  # minimax on [−½, ½]


class _Vector(types.Type):
    pass


_vector = _Vector(f"float32x{LANES}")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager, numba_type):
        super().__init__(manager, numba_type, _FLOATS)


def _as_vector(context, builder, value, numba_type):
    if numba_type == _vector:
        return value
    scalar = context.cast(builder, value, numba_type, types.float32)
    first = builder.insert_element(_FLOATS(None), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTS(None))


def _emit_address(context, builder, signature, arguments, pointee):
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, arguments[0])
    index = zip(cgutils.unpack_tuple(builder, arguments[1]), index_type, strict=True)
    index = [context.cast(builder, value, numba_type, types.intp) for value, numba_type in index]
    offset = index[0]
    for position, size in zip(index[1:], cgutils.unpack_tuple(builder, array.shape)[1:], strict=False):
        offset = builder.add(builder.mul(offset, size), position)
    if len(index) < array_type.ndim:
        offset = builder.mul(offset, offset.type(LANES))  # a constant stride keeps address sums out of inner loops
    return builder.bitcast(builder.gep(array.data, [offset]), pointee.as_pointer())


@intrinsic
def load(_, array, index):
    """Load the vector at `array[index]` of a C-ordered array, unchecked. A last axis of 64 needs no index."""

    def generate_code(context, builder, signature, arguments):
        return builder.load(_emit_address(context, builder, signature, arguments, _FLOATS), align=4, typ=_FLOATS)

    return _vector(array, index), generate_code


@intrinsic
def load_scalar(_, array, index):
    """Load `array[index]`, without the check for a negative index that Numba would put in the inner loops."""

    def generate_code(context, builder, signature, arguments):
        element = context.get_data_type(array.dtype)
        return builder.load(_emit_address(context, builder, signature, arguments, element), typ=element)

    return array.dtype(array, index), generate_code


@intrinsic
def prefetch(_, array, index):
    """Prefetch the vector at `array[index]` into the second-level cache."""

    def generate_code(context, builder, signature, arguments):
        address = _emit_address(context, builder, signature, arguments, ir.IntType(8))
        options = [ir.IntType(32)(option) for option in (0, 2, 1)]  # to read; locality; data
        function_type = ir.FunctionType(ir.VoidType(), [address.type, *(option.type for option in options)])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        for line in range(0, 4 * LANES, 64):
            builder.call(function, [builder.gep(address, [ir.IntType(32)(line)]), *options])

    return types.void(array, index), generate_code


@intrinsic
def store(_, array, index, value):
    """Write a vector or a scalar where `load` or `load_scalar` would read it."""

    def generate_code(context, builder, signature, arguments):
        builder.store(arguments[2], _emit_address(context, builder, signature, arguments, arguments[2].type), align=4)

    return types.void(array, index, _vector if value == _vector else array.dtype), generate_code


@intrinsic
def sum_lanes(_, x):
    """Return the sum of the lanes, in a fixed order."""

    def generate_code(context, builder, signature, arguments):
        (x,) = arguments
        while half := x.type.count // 2:
            lanes = ir.VectorType(ir.IntType(32), half)
            low, high = (builder.shuffle_vector(x, x, lanes(list(range(start, start + half)))) for start in (0, half))
            x = builder.fadd(low, high, flags=_FMA_FLAGS)
        return builder.extract_element(x, ir.IntType(32)(0))

    return types.float32(_vector), generate_code


def _emit_maximum(builder, x, floor):
    return builder.select(builder.fcmp_ordered(">", floor, x), floor, x)  # keeps a NaN in x


@intrinsic
def exp2(_, x):
    """Return 2ˣ for x ≤ 0, to about 2e-7, clamped at 2⁻⁸⁰, because subnormal products are very slow on some CPUs."""

    def generate_code(context, builder, signature, arguments):
        x = _emit_maximum(builder, arguments[0], _FLOATS(-80.0))
        rounding_constant = _FLOATS(1.5 * 2**23)  # adding it leaves the nearest integer in the low bits
        rounded = builder.fadd(x, rounding_constant)
        fraction = builder.fsub(x, builder.fsub(rounded, rounding_constant))
        power = _FLOATS(_EXP2_POLYNOMIAL[0])
        for coefficient in _EXP2_POLYNOMIAL[1:]:
            power = builder.fadd(
                builder.fmul(power, fraction, flags=_FMA_FLAGS), _FLOATS(coefficient), flags=_FMA_FLAGS
            )
        exponent = builder.shl(builder.bitcast(rounded, _INTS), _INTS(23))
        return builder.bitcast(builder.add(builder.bitcast(power, _INTS), exponent), _FLOATS)

    return _vector(_vector), generate_code


def _overload_operator(function, emit):
    """Overload `function` for two vectors, or a vector and a scalar."""

    @intrinsic
    def apply_operator(_, a, b):
        def generate_code(context, builder, signature, arguments):
            pairs = zip(arguments, signature.args, strict=True)
            return emit(builder, *(_as_vector(context, builder, *pair) for pair in pairs))

        return _vector(a, b), generate_code

    @overload(function)
    def select_implementation(a, b):
        return (lambda a, b: apply_operator(a, b)) if _vector in (a, b) else None


for _function, _in_place, _instruction in [
    (operator.add, operator.iadd, "fadd"),
    (operator.sub, operator.isub, "fsub"),
    (operator.mul, operator.imul, "fmul"),
    (operator.truediv, operator.itruediv, "fdiv"),
]:
    for _operator in (_function, _in_place):
        _overload_operator(
            _operator, lambda builder, a, b, name=_instruction: getattr(builder, name)(a, b, flags=_FMA_FLAGS)
        )


@intrinsic
def clamp_nonnegative(_, x):
    """Return max(x, 0)."""
    return _vector(_vector), lambda context, builder, _, arguments: _emit_maximum(builder, arguments[0], _FLOATS(0.0))


@intrinsic
def zeros(_):
    """Return a vector of zeros."""
    return _vector(), lambda *_: _FLOATS(0.0)


@njit(inline="always")
def allocate_scratch(rows):
    """Return an uninitialised `rows`×LANES float32 array that is aligned to a cache line."""
    memory = np.empty((rows + 1) * LANES, np.float32)
    start = -(np.int64(memory.ctypes.data) // 4) % LANES
    return memory[start : start + rows * LANES].reshape(rows, LANES)
