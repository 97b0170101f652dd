"""NumPy's functions, for arrays that can be differentiated, batched and compiled."""

import sys

from numpy import bool_, complex64, complex128, dtype, e, finfo, float16, float32, float64, iinfo, inf, int8, int16, int32, int64, nan, newaxis, pi, uint8, uint16, uint32, uint64

from pullback.core.array import Array
from pullback.numpy import _interception, _methods
from pullback.numpy._creation import arange, array, asarray, astype, empty, empty_like, eye, full, full_like, identity, linspace, ones, ones_like, result_type, zeros, zeros_like
from pullback.numpy._elementwise import absolute, add, ceil, clip, conjugate, cos, divide, exp, expm1, floor, floor_divide, imag, log, log1p, maximum, minimum, multiply, negative, positive, power, real, reciprocal, remainder, sign, sin, sqrt, square, subtract, tanh, where
from pullback.numpy._logic import allclose, array_equal, bitwise_and, bitwise_or, bitwise_xor, equal, greater, greater_equal, invert, isclose, isfinite, isnan, less, less_equal, logical_and, logical_not, logical_or, logical_xor, not_equal
from pullback.numpy._products import dot, einsum, matmul, outer
from pullback.numpy._reductions import all, any, argmax, argmin, cumprod, cumsum, max, mean, min, prod, sum
from pullback.numpy._shapes import broadcast_arrays, broadcast_shapes, broadcast_to, concatenate, expand_dims, flip, matrix_transpose, moveaxis, ndim, pad, ravel, reshape, roll, shape, size, squeeze, stack, swapaxes, transpose

abs = absolute
amax = max
amin = min
bitwise_not = invert
concat = concatenate
conj = conjugate
mod = remainder
pow = power
true_divide = divide
ndarray = Array

__all__ = ['abs', 'absolute', 'add', 'all', 'allclose', 'amax', 'amin', 'any', 'arange', 'argmax', 'argmin', 'array', 'array_equal', 'asarray', 'astype', 'bitwise_and', 'bitwise_not', 'bitwise_or', 'bitwise_xor', 'bool_', 'broadcast_arrays', 'broadcast_shapes', 'broadcast_to', 'ceil', 'clip', 'complex128', 'complex64', 'concat', 'concatenate', 'conj', 'conjugate', 'cos', 'cumprod', 'cumsum', 'divide', 'dot', 'dtype', 'e', 'einsum', 'empty', 'empty_like', 'equal', 'exp', 'expand_dims', 'expm1', 'eye', 'finfo', 'flip', 'float16', 'float32', 'float64', 'floor', 'floor_divide', 'full', 'full_like', 'greater', 'greater_equal', 'identity', 'iinfo', 'imag', 'inf', 'int16', 'int32', 'int64', 'int8', 'invert', 'isclose', 'isfinite', 'isnan', 'less', 'less_equal', 'linspace', 'log', 'log1p', 'logical_and', 'logical_not', 'logical_or', 'logical_xor', 'matmul', 'matrix_transpose', 'max', 'maximum', 'mean', 'min', 'minimum', 'mod', 'moveaxis', 'multiply', 'nan', 'ndarray', 'ndim', 'negative', 'newaxis', 'not_equal', 'ones', 'ones_like', 'outer', 'pad', 'pi', 'positive', 'pow', 'power', 'prod', 'ravel', 'real', 'reciprocal', 'remainder', 'reshape', 'result_type', 'roll', 'shape', 'sign', 'sin', 'size', 'sqrt', 'square', 'squeeze', 'stack', 'subtract', 'sum', 'swapaxes', 'tanh', 'transpose', 'true_divide', 'uint16', 'uint32', 'uint64', 'uint8', 'where', 'zeros', 'zeros_like']

_methods.install(sys.modules[__name__])
_interception.install(sys.modules[__name__])
