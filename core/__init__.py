"""What every transformation shares: types, arrays, primitives, traces, programs and trees."""
