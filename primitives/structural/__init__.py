"""Linear primitives that arrange entries: reshaping, broadcasting, summing, slicing and joining."""
