"""These run on a mesh of one device. `tests/sharded` has more, and `test_collectives.py` lanes."""

import pullback as pb
from pullback.primitives.parallel import collectives, replication
from pullback.primitives.parallel.shard_map import shard_map
from tests.data import data
from tests.primitives.row import Row


def everything(x):
    x = pb.lax.psum(pb.lax.pcast(x, "i", to="varying"), "i") + pb.lax.axis_index("i")
    x = pb.lax.all_to_all(pb.lax.all_gather(x, "i"), "i", 0, 0)
    return pb.grad(lambda x: (x**2).sum())(
        pb.lax.ppermute(pb.lax.psum_scatter(x, "i"), "i", [(0, 0)])
    )


def on_a_mesh(x):
    mesh = pb.make_mesh((1,), ("i",))
    return pb.shard_map(everything, mesh=mesh, in_specs=pb.P("i"), out_specs=pb.P("i"))(x)


INSIDE = [
    *collectives.COMMUNICATING,
    *(collectives.axis_index, replication.pcast, replication.settle, replication.witness),
]
ROWS = [
    Row(shard_map, None, [data(2)], ("float64",), function=on_a_mesh),
    # They exist only inside a `shard_map`, so the row above runs them all.
    *(Row(primitive, None, [], ()) for primitive in INSIDE),
]
