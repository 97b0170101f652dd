"""The table of public functions: the `ROWS` of every module here."""

from tests.support import rows_of

ROWS = rows_of(__name__, __path__)
