"""Linear algebra on the last two axes, in single or double precision. Failure gives NaN."""
