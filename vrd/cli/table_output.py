"""Markdown and LaTeX tables."""

import re
from collections.abc import Sequence

from vrd.cli.output import to_printable_line

LATEX_ESCAPES = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # at the start of a row, `[` would begin an argument of the preceding `\\`
    "\N{PLUS-MINUS SIGN}": r"$\pm$",
}


def print_markdown(columns: Sequence[str], rows: Sequence[Sequence[str]], caption: str) -> None:
    print(_escape_markdown(caption), end="\n\n")
    for row in [columns, ["---", *["---:"] * (len(columns) - 1)], *rows]:
        print("|", " | ".join(map(_escape_markdown, row)), "|", flush=True)


def print_latex(columns: Sequence[str], rows: Sequence[Sequence[str]], caption: str) -> None:
    header, *body = (" & ".join(map(_escape_latex, row)) + r" \\" for row in [columns, *rows])
    start = rf"\begin{{tabular}}{{l{'r' * (len(columns) - 1)}}}"
    table = [start, r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}"]
    print(r"\begin{table}", rf"\caption{{{_escape_latex(caption)}}}", *table, r"\end{table}", sep="\n", flush=True)


def _escape_markdown(text: str) -> str:
    return re.sub(r"([\\|*_~`<\[$&])", r"\\\1", to_printable_line(text))


def _escape_latex(text: str) -> str:
    return to_printable_line(text).translate(str.maketrans(LATEX_ESCAPES))
