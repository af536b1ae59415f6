"""The ablation table as LaTeX, for a paper. It needs the booktabs package and nothing else.

The caption carries the outcome and the notes its caveats, so that they travel with the numbers.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

from ablagate.judging.verdict import Verdict
from ablagate.report.claims import with_one_unit
from ablagate.report.model import PAGE, Grid, Prose
from ablagate.report.sections.arms import arms_section
from ablagate.report.sections.caveats import caveats, remarks
from ablagate.report.sections.changes import sentences
from ablagate.report.sections.paper import DELTA, TICK, paper_table
from ablagate.report.sections.summary import brief, with_labels
from ablagate.report.words import visible

_LINE = 88
"""About how many characters fit across a one-column page."""
_PADDING = 2
_DIFFS = r"% For an appendix, `show --figures DIR` writes DIR/code-ARM.diff, for \lstinputlisting."

_ESCAPES = str.maketrans(
    {character: rf"\{character}" for character in "#$%&_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        TICK: r"$\surd$",
        DELTA: r"$\Delta$",
        '"': r"\texttt{\char34}",
    }
)
_MINUS = re.compile(r"(?<![\w-])-(?=\d)")
_LIGATURE = re.compile(r"([-'])(?=\1)")


def render(verdict: Verdict) -> str:
    if verdict.outcome == "void" or not verdict.arms:
        why = f"{verdict.study}: {with_labels(verdict)}. {brief(verdict)}"
        return f"% No table for {visible(why)}\n"
    verdict = with_one_unit(verdict)
    blocks = arms_section(verdict, PAGE).blocks
    notes = [
        *verdict.notes,
        *remarks(verdict),
        *(block.text for block in blocks if isinstance(block, Prose)),
        *(sentence for sentence, _ in sentences(verdict)),
        *caveats(verdict),
    ]
    label = "tab:" + re.sub(r"[^A-Za-z0-9]+", "-", verdict.study)
    tables = [*_tables(paper_table(verdict), label, " ".join(notes))]
    for grid in (block for block in blocks if isinstance(block, Grid) and block.caption):
        caption = f"Ablation study {verdict.study}: {grid.caption}."
        tables += _tables(replace(grid, caption=caption), f"{label}-{len(tables) + 1}")
    diffs = [_DIFFS] * any(sentences(verdict))
    return "\n".join((r"% Needs \usepackage{booktabs}", *diffs, *tables))


def _tables(grid: Grid, label: str, notes: str = "") -> Iterator[str]:
    """Columns that do not fit go on in another table, and the notes go under the last."""
    parts = list(grid.split(lambda cell: len(cell) + _PADDING, _LINE))
    for number, part in enumerate(parts, 1):
        caption, mark = _text(grid.caption), rf"\label{{{label}}}"
        if number > 1:
            caption, mark = rf"Table~\ref{{{label}}}, continued.", ""
        foot = rf"\par\smallskip\parbox{{\linewidth}}{{{_text(notes)}}}"
        lines = (
            r"\begin{table}[htbp]",
            r"\centering\footnotesize\setlength{\tabcolsep}{4pt}",
            rf"\caption{{{caption}}}{mark}\smallskip",
            *_tabular(part),
            *[foot] * bool(notes and number == len(parts)),
            r"\end{table}",
        )
        yield "".join(f"{line}\n" for line in lines)


def _tabular(grid: Grid) -> Iterator[str]:
    # The braces keep a cell's `[` or `*` from being read as an option of the line break before it.
    header, *rows = (
        "{}" + " & ".join(map(_text, row)) + r" \\" for row in (grid.header, *grid.rows)
    )
    sides = "".join("c" if TICK in column else "r" for column in zip(*grid.rows, strict=True))
    yield rf"\begin{{tabular}}{{l{sides[1:]}}}"
    yield from (r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}")


def _text(text: str) -> str:
    escaped = _LIGATURE.sub(r"\1{}", visible(text).translate(_ESCAPES))
    return _MINUS.sub("$-$", escaped)
