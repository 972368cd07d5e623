"""`vrd serve`."""

import logging
import sys
from typing import Annotated

import typer

from vrd.cli.options import DetectorName, ModelName
from vrd.services.stores import open_store

log = logging.getLogger(__name__)

app = typer.Typer()


@app.command("serve")
def serve_explorer(
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on; 0 selects a free port.")] = 8765,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="An additional host name to accept; repeatable.")
    ] = None,
    model: ModelName = None,
    detector: DetectorName = None,
    browser: Annotated[bool, typer.Option(help="Open the page in a browser, when run in a terminal.")] = True,
) -> None:
    """Serve the explorer, a web UI for photos and the knowledge base. Prints its URL, with the access token.

    Example: vrd serve --port 9000
    """
    from vrd.web.server import Explorer

    with open_store() as store, Explorer(store, host, port, allow_host or (), model, detector) as explorer:
        print(explorer.url, flush=True)
        log.info("Serving the workspace at %s until Ctrl-C", store.settings.home.absolute())
        explorer.run(browser=browser and sys.stdout.isatty())
