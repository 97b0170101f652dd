"""Each density that is the exponential of a log-density in the table."""

from tests.api.table import networks


def exponentiated(row):
    distribution, _, method = row.name.removeprefix("scipy.stats.").partition(".log")
    args, kwargs = row.structure.unflatten(row.leaves)
    return networks.density(f"{distribution}.{method}", *args, **kwargs)


ROWS = [exponentiated(row) for row in networks.ROWS if row.name.endswith((".logpdf", ".logpmf"))]
