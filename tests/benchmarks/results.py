"""What a run has found, as Markdown tables and as a plot."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from html import escape

from servers import HOPGATE

BLUE, GREY = "#0b6bcb", "#57606a"


@dataclass(frozen=True)
class Comparison:
    """One figure for each server. Less is better."""

    title: str
    unit: str
    figures: dict[str, float]


@dataclass(frozen=True)
class Target:
    title: str
    measured: str
    figure: float
    most: float
    unit: str = "x"
    # Whether `most` is a lower limit.
    is_least: bool = False
    # Whether the target's other way to be met holds.
    is_excused: bool = False

    @property
    def is_met(self) -> bool:
        return self.is_excused or (self.figure >= self.most if self.is_least else self.figure <= self.most)


def number(value: float) -> str:
    """Three significant digits, with no exponent."""
    if value in (0, round(value)):
        return f"{value:,.0f}"
    decimals = 2 - math.floor(math.log10(abs(value)))
    return f"{round(value, decimals):,.{max(decimals, 0)}f}"


def table(rows: list[list[str]]) -> str:
    lines = [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


@dataclass
class Results:
    comparisons: list[Comparison] = field(default_factory=list)
    targets: list[Target] = field(default_factory=list)
    others: list[list[list[str]]] = field(default_factory=list)

    def compare(self, title: str, unit: str, figures: dict[str, float]) -> None:
        self.comparisons.append(Comparison(title, unit, figures))

    def ratio(self, title: str, ours: float, other: float | None, unit: str, most: float) -> None:
        """Holds a figure against another, unless that one was left out of this run."""
        if other is not None:
            self.targets.append(Target(title, f"{number(ours)} / {number(other)} {unit}", ours / other, most))

    def markdown(self) -> str:
        names = list(dict.fromkeys(name for each in self.comparisons for name in each.figures))
        costs = [["", *names]]
        for each in self.comparisons:
            cells = [number(each.figures[name]) if name in each.figures else "not run" for name in names]
            costs.append([f"{each.title}, {each.unit}", *cells])
        targets = [["Target", "Measured", "Result", "Limit", "Met"]]
        for target in self.targets:
            unit, verdict = (
                target.unit.replace("x", "\N{MULTIPLICATION SIGN}"),
                "yes" if target.is_met else "**no**",
            )
            limit = f"at {'least' if target.is_least else 'most'} {target.most:g}{unit}"
            figures = [f"{number(target.figure)}{unit}", limit]
            targets.append([target.title, target.measured, *figures, verdict])
        return "\n".join(table(rows) for rows in [costs, targets, *self.others] if len(rows) > 1)

    def svg(self) -> str:
        """A panel for each comparison, with a dot for each server on a logarithmic scale."""
        width, left, right, line = 760, 130, 670, 20
        shapes, top = [], 0
        for each in self.comparisons:
            lowest = math.floor(math.log10(min(each.figures.values())))
            decades = max(math.ceil(math.log10(max(each.figures.values()))) - lowest, 1)
            bottom = top + 40 + line * len(each.figures)
            title = f"{each.title.replace('`', '')}, {each.unit} (logarithmic; less is better)"
            shapes.append(label(12, top + 26, title, "start", "black"))
            for decade in range(decades + 1):
                x = left + (right - left) * decade / decades
                shapes.append(f'<path d="M{x:.0f} {top + 36}V{bottom}" stroke="#d8dee4"/>')
                shapes.append(label(x, bottom + 14, f"{10.0 ** (lowest + decade):,g}", "middle", GREY))
            for index, (name, value) in enumerate(each.figures.items()):
                x = left + (right - left) * (math.log10(value) - lowest) / decades
                y, colour = top + 48 + line * index, BLUE if name == HOPGATE else GREY
                shapes.append(label(left - 14, y + 4, name, "end", colour))
                shapes.append(f'<circle cx="{x:.0f}" cy="{y}" r="5" fill="{colour}"/>')
                shapes.append(label(x + 10, y + 4, number(value), "start", colour))
            top = bottom + 24
        return "\n".join(
            [
                f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {top + 8}" width="{width}"'
                ' font-family="sans-serif" font-size="13">',
                '<rect width="100%" height="100%" fill="white"/>',
                *shapes,
                "</svg>\n",
            ]
        )


def label(x: float, y: float, text: str, anchor: str, colour: str) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{escape(text)}</text>'
