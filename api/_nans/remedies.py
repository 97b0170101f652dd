"""What to do about an operation that gave a value, or a derivative, that is not finite."""

_GUARD = "Keep the operand in range, or discard these entries with pnp.where, which is safe here."
_SINGULAR = "The matrix is singular or not definite. Add a small multiple of the identity."
_VALUES = {
    "log log2 log10 log1p": "A logarithm needs a positive operand. Work with logarithms throughout "
    "(log_softmax, logsumexp, log_sigmoid), or write xlogy(p, q) for p * log(q).",
    "sqrt rsqrt": "The operand is too small, perhaps by rounding. Bound it with pnp.maximum.",
    "divide": "The divisor is zero or tiny. Add a small number to it, or discard these entries "
    "with pnp.where.",
    "exp exp2 expm1 sinh cosh": "It overflowed. Subtract the largest operand first, or use "
    "softmax, logsumexp, softplus or sigmoid, which cannot overflow.",
    "power": "A negative base needs a whole exponent, and a zero base a positive one. " + _GUARD,
    "add subtract multiply square integer_power sum prod dot": "It overflowed. If the values grow "
    "from step to step, take smaller steps; otherwise rescale, or work with logarithms.",
    "convert": "The value does not fit the narrower dtype. Rescale it, or keep the wider one.",
    "cholesky solve triangular_solve lu": _SINGULAR,
    "softmax log_softmax logsumexp": "Every term is -inf, or one is +inf. Leave a finite term.",
    "index": "A traced index that is out of range reads NaN. Correct it, or choose what happens "
    'with x.at[i].get(mode="clip").',
}
_DERIVATIVES = {
    "sqrt cbrt power": "A root has an infinite slope at 0. For a length use abs, hypot or "
    "linalg.norm, whose gradient at 0 is 0; otherwise add a small number under the root.",
    "arcsin arccos arccosh arctanh": "The slope is infinite at the end of the range. Stay a little "
    "inside it, or find an angle with arctan2.",
    "eigh eig svd": "The vectors have no derivative at a repeated value. Use the values alone, "
    "or rebuild a matrix from both with no jit, loop or branch in between. The values of a "
    "defective matrix have none either.",
    "norm hypot abs arctan2": "This derivative does not exist at 0. Move the operand off 0.",
}
CONSTANT = (
    "A constant, or a value computed outside Pullback, is not finite. Correct it, or "
    "discard it with pnp.where."
)
ARGUMENT = "Clean the data, or discard these entries with pnp.where or a nan* reduction."


def remedy(operation: str, is_derivative: bool) -> str:
    table = {**_VALUES, **_DERIVATIVES} if is_derivative else _VALUES
    found = [advice for names, advice in table.items() if operation in names.split()]
    return found[-1] if found else _GUARD
