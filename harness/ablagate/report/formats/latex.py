"""The ablation table as LaTeX, for a paper. It needs the booktabs package and nothing else.

The caption carries the outcome and its caveats, so that they travel with the numbers.
"""

import re
from collections.abc import Iterator

from ablagate.judging.verdict import Verdict
from ablagate.report.arms import arms_section
from ablagate.report.caveats import caveats
from ablagate.report.claims import with_one_unit
from ablagate.report.model import PAGE, Grid, Prose
from ablagate.report.summary import brief, labels, outcome_word
from ablagate.report.words import visible

_LINE = 80
"""About how many characters fit across a one-column page."""
_PADDING = 2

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
        '"': r"\texttt{\char34}",
    }
)
_MINUS = re.compile(r"(?<![\w-])-(?=\d)")
_LIGATURE = re.compile(r"([-'])(?=\1)")


def render(verdict: Verdict) -> str:
    outcome = ", ".join((outcome_word(verdict), *labels(verdict)))
    opening = f"{verdict.study}: {outcome}. {brief(verdict)}"
    section = arms_section(with_one_unit(verdict), PAGE)
    grids = [block for block in section.blocks if isinstance(block, Grid)]
    if verdict.outcome == "void" or not grids:
        return f"% No table for {visible(opening)}\n"
    notes = [block.text for block in section.blocks if isinstance(block, Prose)]
    caption = " ".join((opening, f"Values are {section.legend}.", *notes, *caveats(verdict)))
    tables = [
        _table(grid, f"{verdict.study}: {grid.caption}." if grid.caption else caption)
        for grid in grids
    ]
    return "\n".join((r"% Needs \usepackage{booktabs}", *tables))


def _table(grid: Grid, caption: str) -> str:
    fitted = grid.split(lambda cell: len(cell) + _PADDING, _LINE)
    parts = "\n\\par\\medskip\n".join("\n".join(_tabular(part)) for part in fitted)
    return (
        f"\\begin{{table}}[htbp]\n\\centering\\small\\setlength{{\\tabcolsep}}{{4pt}}\n\\caption{{{_text(caption)}}}\n"
        f"\\smallskip\n{parts}\n\\end{{table}}\n"
    )


def _tabular(grid: Grid) -> Iterator[str]:
    # The braces keep a cell's `[` or `*` from being read as an option of the line break before it.
    header, *rows = (
        "{}" + " & ".join(map(_text, row)) + r" \\" for row in (grid.header, *grid.rows)
    )
    yield rf"\begin{{tabular}}{{l{'r' * (len(grid.header) - 1)}}}"
    yield from (r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}")


def _text(text: str) -> str:
    escaped = _LIGATURE.sub(r"\1{}", visible(text).translate(_ESCAPES))
    return _MINUS.sub("$-$", escaped)
