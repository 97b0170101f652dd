"""Interpolation, as in `scipy.interpolate`, with derivatives in the points, knots and values."""

from pullback.scipy.interpolate._grid import RegularGridInterpolator, interp1d
from pullback.scipy.interpolate._spline import CubicSpline

__all__ = ["CubicSpline", "RegularGridInterpolator", "interp1d"]
