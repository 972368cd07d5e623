"""The `vrd` command."""

import io
import logging
import os
import sys
from typing import Annotated

import typer

from vrd.cli import data, demo, doctor, evaluate, kb, predict, query, search, serve, stored, train
from vrd.cli.output import to_printable_line
from vrd.cli.process import silence_libraries
from vrd.errors import VrdError

INTERRUPTED_STATUS = 130
"""Typer's exit status after Ctrl-C."""
TORCH_OUT_OF_MEMORY_MESSAGES = ("DefaultCPUAllocator", "out of memory")

app = typer.Typer(
    help="Scene graphs for photos, from a model that learns relations by reading.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(kb.app, name="kb")
app.add_typer(data.app, name="data")
for commands in (demo, train, evaluate, predict, search, query, stored, serve, doctor):
    app.add_typer(commands.app)


def _print_version(requested: bool) -> None:
    if requested:
        from importlib.metadata import version

        print(f"vrd {version('vrd')}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print vrd's version.")] = False,
) -> None:
    pass


class StderrHandler(logging.Handler):
    """Prints each log record as one line on stderr."""

    def emit(self, record: logging.LogRecord) -> None:
        print(to_printable_line(record.getMessage()), file=sys.stderr)


def run() -> None:
    """Run a command, and report a user-correctable error as one line with exit status 1."""
    silence_libraries()
    log = logging.getLogger("vrd")
    log.handlers, log.propagate = [StderrHandler()], False
    log.setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Results are UTF-8 like every file that vrd reads, whatever the locale.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        app(prog_name="vrd")
    except VrdError as error:
        log.error("error: %s", error)
        sys.exit(1)
    except OSError as error:
        prefix = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        log.error("error: %s%s", prefix, error.strerror or error)
        sys.exit(1)
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not any(text in str(error) for text in TORCH_OUT_OF_MEMORY_MESSAGES):
            raise
        log.error("error: out of memory; close other programs, or use a smaller input or batch size")
        sys.exit(1)
    except SystemExit as exit_request:
        if exit_request.code == INTERRUPTED_STATUS:
            log.error("Interrupted")
        raise
