"""`vrd doctor`."""

import typer

from vrd.cli.output import Format, FormatOption, print_rows, to_printable_line
from vrd.settings import Settings

ROW_FORMAT = "{:24}  {:6}  {}"
"""Fixed column widths let each row be printed when its check ends: a large store's checks take minutes."""

app = typer.Typer()


@app.command("doctor")
def run_doctor(output_format: FormatOption = Format.TABLE) -> None:
    """Check the versions, servers and models. Also compares the graph with SQL.

    The exit status is 1 if a check fails.

    Example: vrd doctor
    """
    from vrd.services.doctor import Check, run_checks

    checks = []
    if output_format is Format.TABLE:
        print(ROW_FORMAT.format(*Check._fields), ROW_FORMAT.format("-" * 24, "-" * 6, "-" * 6), sep="\n")
    for check in run_checks(Settings.from_environment()):
        checks.append(check)
        if output_format is Format.TABLE:
            print(ROW_FORMAT.format(*map(to_printable_line, check)), flush=True)
    if output_format is not Format.TABLE:
        print_rows(Check._fields, checks, output_format)
    if any(check.status == "failed" for check in checks):
        raise typer.Exit(1)
