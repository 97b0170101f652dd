"""`functionalize`: running NumPy code that mutates arrays as a pure function.

function.py          the public function
arguments.py         one call of it: copying the arguments in, and the results out
scope.py             what one running call remembers
instrument.py        a copy of the user's bytecode, with hooks at calls, operators and subscripts
hooks.py             those hooks
callees.py           what is called in the place of each kind of function
owners.py            whose code a function is
mutable.py           `Mutable`, which takes the place of an ndarray: a cell and a view of it
cell.py              an array's contents, which are real numbers until a tracer is written
places.py            where in its cell a view lies
selection.py         `a[mask]` for a mask whose value is not known
crossing.py          handing arrays to other code, and taking over the ones that it makes
numpy_calls.py       NumPy's functions and ufuncs
writers.py           those that write into an argument
mapping.py           those that loop over a callback
members.py           `Mutable`'s operators and methods
random_draws.py      those of `np.random`
python_numbers.py    the built-in functions and `math`
standard_library.py  Python's functions that call the user's code or make arrays
scipy_names.py       SciPy's functions
"""
