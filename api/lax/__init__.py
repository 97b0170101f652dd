"""Operations below NumPy's level."""

from pullback.lax._operations import add_n, complex, logistic, rsqrt, stop_gradient

__all__ = ["add_n", "complex", "logistic", "rsqrt", "stop_gradient"]
