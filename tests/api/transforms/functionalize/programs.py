"""Seeded random programs of views and writes. Each line is tried in NumPy as it is drawn."""

import math

import numpy as np

from tests.support import generator

SHAPE = (4, 6)


class Writer:
    """The program takes `x` of `SHAPE`, and integers `i` and `j` that are in range on any axis."""

    def __init__(self, seed):
        self.rng = generator("views and writes", seed)
        self.lines = []
        self.names = {"np": np, "x": self.rng.normal(size=SHAPE), "i": 0, "j": -1}
        self.arrays = ["x"]

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def array(self):
        return self.pick(*self.arrays)

    def item(self, length):
        start, stop = sorted(self.rng.integers(0, length + 1, 2).tolist())
        position = str(self.rng.integers(-length, max(length, 1)))
        return self.pick(
            ":", f"{start}:", f":{stop}", f"{start}:{stop + 1}", "::2", "::-1", "1::3", "-1::-2",
            position, position, "i", "j",
        )  # fmt: skip

    def index(self, name, fancy=False):
        shape = self.names[name].shape
        items = [self.item(length) for length in shape[: self.rng.integers(1, 4)]]
        if fancy and items:
            place = self.rng.integers(len(items))
            positions = self.rng.integers(-shape[place], max(shape[place], 1), 3).tolist()
            mask = (self.rng.random(shape[place]) < 0.5).tolist()
            items[place] = self.pick(str(positions), f"np.array({mask})", "[i, j]")
        elif self.rng.random() < 0.15:
            items.insert(self.rng.integers(len(items) + 1), self.pick("None", "..."))
        return f"{name}[{', '.join(items) or '...'}]"

    def shape_for(self, name):
        size = self.names[name].size
        first = self.pick(*[n for n in range(1, size + 1) if size % n == 0], 1)
        return self.pick((first, -1), (-1, first), (first, 1, -1), (-1,))

    def new_array(self):
        a, b = self.array(), self.array()
        return self.pick(
            self.index(a), self.index(a), self.index(a), self.index(a, fancy=True), f"{a}.T",
            f"{a}.reshape({self.shape_for(a)})", f"{a}.reshape({self.shape_for(a)}, order='F')",
            f"{a}.ravel()", f"{a}.flatten()", f"{a}.copy()", f"np.array({a})", f"np.asarray({a})",
            f"np.ascontiguousarray({a})", f"np.asfortranarray({a})", f"np.flip({a}, 0)",
            f"np.swapaxes({a}, 0, -1)", f"np.squeeze({a})", f"{a}.real", f"{a}.imag", f"{a} * 1.5",
            f"np.sin({a})", f"{a} + {b}", f"np.zeros({SHAPE})", "np.arange(12.0).reshape(3, 4)",
            f"np.ones_like({a})", f"np.einsum('ii->i', {a}[:2, :2])", f"np.split({a}, 2)[1]",
            f"{a}.astype(float, copy=False)", f"{a} * (1 + 2j)", f"np.cumsum({a}, 0)",
            f"np.diagonal({a})", f"np.broadcast_to({a}, (2, *{a}.shape))", f"{a}.ravel('K')",
            f"np.where({a}.real > 0, {a}, 0.5)", f"np.concatenate([{a}, {a}])",
            "np.eye(3, order='F')",
        )  # fmt: skip

    def value(self, shape):
        b, size = self.array(), math.prod(shape)
        return self.pick(
            "0.25", f"{b}.sum()", f"np.cos({b}.flat[0])", b, self.index(b),
            f"np.resize({b}, {shape})", f"{b}.ravel()[:{size}].reshape({shape})",
        )  # fmt: skip

    def write(self):
        a = self.array()
        if not self.names[a].flags.writeable:
            return "pass"
        part = self.index(a, fancy=self.rng.random() < 0.3)
        try:
            shape = np.shape(eval(part, self.names))
        except IndexError:
            return "pass"
        value, whole = self.value(shape), self.value(self.names[a].shape)
        return self.pick(
            f"{part} = {value}", f"{part} = {value}", f"{part} = {value}", f"{part} += {value}",
            f"{part} *= np.cos({value})", f"{a} -= {whole}", f"np.add({a}, {whole}, out={a})",
            f"np.sin({whole}, out={a}, where={a}.real > 0.1)",
            f"np.add.at({a}, [0, 0, j], {value})",
            f"{a}[{a}.real > 0.1] = 0.5", f"{a}[{a}.real < 0.1] *= 2", f"{a}.fill({value})",
            f"{a}[{a}.real > 0.1] = np.log({a}[{a}.real > 0.1] + 1)", f"np.copyto({a}, {whole})",
            f"np.fill_diagonal({a}, 1 * {value})", f"{a}.flat[::2] = 1 * {value}",
            f"{a}.real.sort()",
            f"{a}.shape = {self.shape_for(a)}", f"for row in {a}: row += np.tanh(row)",
        )  # fmt: skip

    def add_line(self):
        name = f"a{len(self.arrays)}"
        is_new = self.rng.random() < 0.45
        line = f"{name} = {self.new_array()}" if is_new else self.write()
        trial = replayed([*self.lines, line])
        try:
            self.names = trial(self.names["start"].copy(), 0, -1) | {"start": self.names["start"]}
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, Warning):
            return
        self.names["np"] = np
        self.lines.append(line)
        if is_new and isinstance(self.names[name], np.ndarray) and self.names[name].size:
            self.arrays.append(name)


def replayed(lines, result="dict(locals())"):
    names = {"np": np}
    exec("\n    ".join(["def program(x, i, j):", *lines, f"return {result}"]), names)
    return names["program"]


def random_program(seed, length=24):
    """The function, its first argument and its text. It returns all its arrays, as one vector."""
    writer = Writer(seed)
    writer.names["start"] = writer.names["x"].copy()
    while len(writer.lines) < length:
        writer.add_line()
    parts = ", ".join(f"({name}.real + {name}.imag).ravel()" for name in writer.arrays)
    function = replayed(writer.lines, f"np.concatenate([{parts}])")
    return function, writer.names["start"], "\n".join(writer.lines)
