"""Differential equations and integrals, as in `scipy.integrate`."""

from pullback.scipy.integrate._ivp import odeint, solve_ivp
from pullback.scipy.integrate._quadrature import quad
from pullback.scipy.integrate._samples import cumulative_trapezoid, simpson, trapezoid

__all__ = ["cumulative_trapezoid", "odeint", "quad", "simpson", "solve_ivp", "trapezoid"]
