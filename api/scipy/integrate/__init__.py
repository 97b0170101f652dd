"""Differential equations and integrals, as in `scipy.integrate`."""

from pullback.scipy.integrate._ivp import odeint, solve_ivp

__all__ = ["odeint", "solve_ivp"]
