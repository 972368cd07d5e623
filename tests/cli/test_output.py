"""Output formats: errors during a listing, closed pipes, escaping and truncation."""

import csv
import json
import os
import subprocess
import sys

import pytest

from vrd.cli.output import MAX_COLUMN_WIDTH, Format, print_rows
from vrd.cli.table_output import print_latex, print_markdown
from vrd.errors import VrdError


def yield_then_raise(rows):
    yield from rows
    raise VrdError("one file was bad")


@pytest.mark.parametrize("style", Format)
@pytest.mark.parametrize("rows", [[], [["dog"], ["cat"]]])
def test_rows_before_an_error_are_printed_well_formed(capsys, style, rows):
    print_rows(["name"], rows, style)
    expected = capsys.readouterr().out
    with pytest.raises(VrdError, match="one file"):
        print_rows(["name"], yield_then_raise(rows), style)
    assert capsys.readouterr().out == (expected if rows else "")


def test_long_cells_are_truncated_except_in_the_last_column(capsys):
    print_rows(["first", "last"], [["馬" * 9999, "b" * 9999], ["c", "d"]], Format.TABLE)
    *_, long, short = capsys.readouterr().out.splitlines()
    assert (
        long == "馬" * (MAX_COLUMN_WIDTH // 2 - 1) + " …  " + "b" * 9999
        and short == "c".ljust(MAX_COLUMN_WIDTH) + "  d"
    )


def test_csv_replaces_control_characters_on_a_terminal(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    print_rows(["\x1b[1m"], [["a\x1b[2Jb"]], Format.CSV)
    assert capsys.readouterr().out == " [1m\na [2Jb\n"


@pytest.mark.parametrize("value", ["-33.86", "+4", "-.5", "-1.2E-3", "-33,86", "-1,234.5", "-5%", " -7"])
def test_csv_leaves_signed_numbers_unchanged(capsys, value):
    print_rows(["value"], [[value]], Format.CSV)
    assert list(csv.reader(capsys.readouterr().out.splitlines())) == [["value"], [value]]


@pytest.mark.parametrize("value", ["-1+1", "-1-1", "=1", "@1", "-", "+A1", "-E1", "-inf", "-1\n=A1", "\t-1", "-1(A1)"])
def test_csv_escapes_formulas_that_resemble_numbers(capsys, value):
    print_rows(["value"], [[value]], Format.CSV)
    assert list(csv.reader(capsys.readouterr().out.splitlines(keepends=True))) == [["value"], [f"'{value}"]]


def test_a_lone_surrogate_is_valid_json(capsys):
    print_rows(["path"], [["caf\udce9"]], Format.JSONL)
    assert json.loads(capsys.readouterr().out) == {"path": "caf\udce9"}


def test_markdown_and_latex_escape_special_characters(capsys):
    print_markdown(["run"], [["_a_|$b$ <c>"]], "")
    print_latex(["run"], [["[a]_<b>"]], "")
    assert {r"| \_a\_\|\$b\$ \<c> |", r"{[}a]\_\textless{}b\textgreater{} \\"} <= set(
        capsys.readouterr().out.splitlines()
    )


def test_a_closed_pipe_prints_no_error():
    reader, writer = os.pipe()
    os.close(reader)
    buffered = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    with os.fdopen(writer) as pipe:
        command = [sys.executable, "-m", "vrd", "photos", "list"]
        assert subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE, env=buffered, check=False).stderr == b""
