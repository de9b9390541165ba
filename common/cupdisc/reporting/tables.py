"""A table of results, and its cells as they are printed."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

TableRecord = dict[str, Any]


class Column(NamedTuple):
    """Shows a record's `key`, with its `KEY_sd`, `KEY_low`, `KEY_high` and `KEY_p` where it has them.

    Attributes:
        digits: decimals, after multiplying by `scale`.
        best: `max` or `min`, which selects the value to set in bold.
    """

    key: str
    title: str
    digits: int = 2
    scale: float = 1
    best: Callable[..., float] | None = None

    def format_number(self, value: float) -> str:
        """Return `value` scaled and rounded, with a typographic minus sign."""
        return f"{value * self.scale:z.{self.digits}f}".replace("-", "−")


class Cell(NamedTuple):
    """A formatted value, with its interval and p-value as `notes`."""

    text: str
    notes: list[str]
    bold: bool


def format_count(count: int, noun: str) -> str:
    """Return "1 photo" or "1,200 photos"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def is_known_value(value: Any) -> bool:
    """Return whether `value` is neither None nor NaN."""
    return value is not None and not (isinstance(value, float) and math.isnan(value))


@dataclass
class Table:
    """Records of a `model` each, in blocks by `camera`. Columns that no record fills are dropped."""

    name: str
    title: str
    caption: str
    columns: list[Column]
    records: list[TableRecord]

    def __post_init__(self) -> None:
        self.records = [
            {key: value for key, value in record.items() if is_known_value(value)} for record in self.records
        ]
        self.columns = [column for column in self.columns if any(column.key in record for record in self.records)]

    def group_cells(self) -> list[tuple[str, list[tuple[str, list[Cell]]]]]:
        """Return (camera, [(model, cells)]) for each block of records."""
        blocks = []
        for camera, group in groupby(self.records, lambda record: record.get("camera", "")):
            camera_records = list(group)
            lines = [
                (record["model"], [_format_cell(record, column, camera_records) for column in self.columns])
                for record in camera_records
            ]
            blocks.append((camera, lines))
        return blocks

    def to_text(self) -> str:
        """Return the values without their notes, aligned for a terminal."""
        lines = [["", "", *(column.title for column in self.columns)]]
        for camera, models in self.group_cells():
            lines += [[camera, model, *(cell.text for cell in cells)] for model, cells in models]
        widths = [max(map(len, texts)) for texts in zip(*lines, strict=True)]
        return "\n".join("  ".join(map(str.ljust, line, widths, strict=False)).rstrip() for line in lines)

    def to_latex(self) -> str:
        """Return a LaTeX float, which needs the packages booktabs and graphicx."""
        lines = [" & ".join(["Model", *(_escape_latex(column.title) for column in self.columns)]) + r" \\"]
        for camera, models in self.group_cells():
            lines.append(r"\midrule")
            if camera:
                lines.append(rf"\multicolumn{{{len(self.columns) + 1}}}{{l}}{{\emph{{{_escape_latex(camera)}}}}} \\")
            # The braces keep a name's [ or * from being read as an argument of the \\ before it.
            lines += [
                " & ".join([f"{{{_escape_latex(model)}}}", *map(_format_latex_cell, cells)]) + r" \\"
                for model, cells in models
            ]
        return "\n".join(
            [
                r"% \usepackage{booktabs,graphicx}",
                r"\begin{table*}",
                r"\centering",
                rf"\caption{{{_escape_latex(self.title)}. {_escape_latex(self.caption)}}}",
                r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
                rf"\begin{{tabular}}{{l{'c' * len(self.columns)}}}",
                r"\toprule",
                *lines,
                r"\bottomrule",
                r"\end{tabular}}",
                "\\end{table*}\n",
            ]
        )


def _format_cell(record: TableRecord, column: Column, camera_records: list[TableRecord]) -> Cell:
    key = column.key
    if key not in record:
        return Cell("–", [], False)
    if isinstance(record[key], str):
        return Cell(record[key], [], False)
    text, notes = column.format_number(record[key]), []
    values = [other[key] for other in camera_records if key in other]
    is_best = column.best is not None and len(set(values)) > 1 and record[key] == column.best(values)
    if f"{key}_sd" in record:
        text += f" ± {column.format_number(record[f'{key}_sd'])}"
    if f"{key}_low" in record:
        notes.append(f"[{column.format_number(record[f'{key}_low'])}, {column.format_number(record[f'{key}_high'])}]")
    if f"{key}_p" in record:
        p_value, mark = record[f"{key}_p"], " (W)" if record.get(f"{key}_test") == "Wilcoxon" else ""
        notes.append(("p < 0.0001" if p_value < 1e-4 else f"p = {p_value:.4f}") + mark)
    return Cell(text, notes, is_best or bool(record.get(f"{key}_significant")))


_LATEX_ESCAPES = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
    "−": "$-$",
    "–": "--",
    "±": r"$\pm$",
    "×": r"$\times$",
    "²": "$^2$",
    "λ": r"$\lambda$",
}


def _escape_latex(text: str) -> str:
    return re.sub(r"\s+", " ", text).translate(str.maketrans(_LATEX_ESCAPES))


def _format_latex_cell(cell: Cell) -> str:
    text = rf"\textbf{{{_escape_latex(cell.text)}}}" if cell.bold else _escape_latex(cell.text)
    notes = "".join(rf"\\{{\scriptsize {_escape_latex(note)}}}" for note in cell.notes)
    return rf"\begin{{tabular}}[t]{{@{{}}c@{{}}}}{text}{notes}\end{{tabular}}" if notes else text
