"""A program's data flow, drawn by Graphviz."""

import html
import shutil
import subprocess
from collections.abc import Iterable, Sequence

from pullback.core.printing import Printer, parts_of
from pullback.core.program import Atom, Equation, Program, Var

_MOST_NODES = 300
_LONGEST_LABEL = 48
_FILLS = {"forward": "#d6e6f8", "backward": "#fbdcc0", "tangent": "#e6d9f5"}
_NO_DOT = (
    "Drawing a graph needs Graphviz's `dot` program. Install it with `apt install graphviz`, "
    "`brew install graphviz` or `conda install graphviz`. The graph's DOT text is in `.source`."
)


def _label(*lines: str) -> str:
    """A DOT string in which no character has a meaning. Graphviz decodes entities even here."""

    def literal(line: str) -> str:
        line = "".join(c if c.isprintable() else " " for c in line)
        line = line if len(line) <= _LONGEST_LABEL else line[: _LONGEST_LABEL - 3] + "..."
        return html.escape(line, quote=False).replace("\\", "\\\\").replace('"', '\\"')

    return '"' + "\\n".join(literal(line) for line in lines if line) + '"'


class _Drawing:
    def __init__(self) -> None:
        self.printer = Printer(0)
        self.lines: list[str] = []
        self.edges: list[str] = []
        self.nodes: dict[Var, tuple[str, str]] = {}
        self.phases: dict[str, None] = {}
        self.count = 0

    def node(self, label: str, attributes: str, reads: Iterable[Atom], phase: str = "") -> str:
        self.count += 1
        name = f"n{self.count}"
        self.lines.append(f"{name} [label={label}, {attributes}];")
        for origin, its in dict.fromkeys(
            self.nodes[x] for x in reads if isinstance(x, Var) and x in self.nodes
        ):
            # A residual crosses from the forward pass.
            crosses = its == "forward" and phase == "backward"
            self.edges.append(f"{origin} -> {name}{' [style=dashed]' * crosses};")
        return name

    def typed(self, variables: Sequence[Var]) -> str:
        return ", ".join(f"{self.printer.names[var]}: {var.type}" for var in variables[:8])

    def equation(self, equation: Equation) -> None:
        primitive, operands, _, outputs, source = equation
        params, inner = parts_of(equation)
        self.printer.declare(outputs)
        arguments = ", ".join(self.printer.atom(x)[0] for x in operands[:16])
        label = _label(f"{primitive}({arguments})", ", ".join(params), self.typed(outputs))
        phase = source.phase if source else "forward"
        self.phases[phase] = None
        tip = _label(f"{source} {source.code}" if source else primitive.name)
        name = self.node(label, f'fillcolor="{_FILLS[phase]}", tooltip={tip}', operands, phase)
        self.nodes.update(dict.fromkeys(outputs, (name, phase)))
        for title, program in inner:
            self.edges.append(f"{name} -> n{self.count + 1} [style=dotted, arrowhead=none];")
            self.lines.append(f"subgraph cluster{self.count} {{ label={_label(title)}; color=gray;")
            self.program(program)
            self.lines.append("}")

    def program(self, program: Program) -> None:
        self.printer.declare(program.inputs)
        for var in program.inputs[:_MOST_NODES]:
            name = self.node(_label(self.typed([var])), "shape=ellipse, fillcolor=white", ())
            self.nodes[var] = name, "forward"
        for done, equation in enumerate(program.equations):
            if self.count >= _MOST_NODES:
                self.node(
                    _label(f"... {len(program.equations) - done:,} more equations"),
                    "shape=plain, style=solid",
                    (),
                )
                return
            self.equation(equation)
        results = ", ".join(self.printer.atom(x)[0] for x in program.outputs[:16])
        self.node(_label(f"return {results}"), "shape=ellipse, fillcolor=white", program.outputs)


class Graph:
    """A drawing of a program, which shows in a notebook. `source` is its DOT text."""

    def __init__(self, program: Program) -> None:
        drawing = _Drawing()
        drawing.program(program)
        cells = "".join(f'<td bgcolor="{_FILLS[phase]}"> {phase} </td>' for phase in drawing.phases)
        self.source = "\n".join(
            [
                "digraph program {",
                'graph [fontname="Helvetica", fontsize=10, ranksep=0.3, nodesep=0.2];',
                'node [fontname="Helvetica", fontsize=10, shape=box, style="filled,rounded"];',
                *drawing.lines,
                *drawing.edges,
                f'label=<<table border="0"><tr><td></td>{cells}</tr></table>>;',
                "}",
            ]
        )

    def render(self, format: str = "svg") -> bytes:
        """The picture, in one of Graphviz's formats, such as "svg", "png" or "pdf"."""
        if not shutil.which("dot"):
            raise RuntimeError(_NO_DOT)
        return subprocess.check_output(["dot", f"-T{format}"], input=self.source.encode())

    def _repr_svg_(self) -> str | None:
        return self.render().decode() if shutil.which("dot") else None

    def __str__(self) -> str:
        return self.source

    def __repr__(self) -> str:
        return "<graph of a program: see .render() and .source>" if shutil.which("dot") else _NO_DOT
