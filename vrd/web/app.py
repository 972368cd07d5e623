"""The FastAPI application: routers, static files, middleware and error handlers."""

from asyncio import Lock
from collections.abc import Collection
from importlib.metadata import version
from mimetypes import add_type
from pathlib import Path

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse, RedirectResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel
from starlette.requests import ClientDisconnect

from vrd.errors import EngineError, VrdError
from vrd.services.current_predictor import CurrentPredictor
from vrd.services.photo_files import PhotoNotFoundError
from vrd.services.stores import Store
from vrd.services.uploads import PixelLimitError
from vrd.web import cypher_console, gallery, images, knowledge, photo_details, uploads
from vrd.web.limits import LIMITS, Limits
from vrd.web.middleware import SecurityMiddleware

STATIC_DIRECTORY = Path(__file__).parent / "static"
ERROR_STATUSES = {PhotoNotFoundError: 404, PixelLimitError: 413, EngineError: 503}


class ErrorResponse(BaseModel):
    detail: str


def create_app(
    store: Store, token: str, model: str | None = None, detector: str | None = None, allowed_hosts: Collection[str] = ()
) -> FastAPI:
    """`model` and `detector` predict uploaded photos, and are loaded on the first upload."""
    app = FastAPI(
        title="vrd",
        version=version("vrd"),
        summary="Photos, their scene graphs and the knowledge base of one workspace. No request changes it.",
        # FastAPI's own pages load their code from the internet.
        docs_url=None,
        redoc_url=None,
        dependencies=[Depends(HTTPBearer(auto_error=False))],  # for the OpenAPI document; the middleware enforces it
        responses={"4XX": {"model": ErrorResponse, "description": "The error, and how to fix it"}},
    )
    app.state.store, app.state.prediction_lock = store, Lock()
    app.state.predictor = CurrentPredictor(store, model, detector=detector)
    app.add_middleware(SecurityMiddleware, token=token, allowed_hosts=allowed_hosts)
    for module in (gallery, photo_details, images, uploads, knowledge, cypher_console):
        app.include_router(module.router, prefix="/api")
    # The Windows registry may map .js to text/plain, and browsers refuse modules of that type.
    add_type("text/javascript", ".js")
    app.mount("/static", StaticFiles(directory=STATIC_DIRECTORY))

    @app.get("/api/limits", tags=["Server"])
    async def get_limits() -> Limits:
        """The size and time limits of a request."""
        return LIMITS

    @app.get("/", include_in_schema=False)
    async def get_index_page() -> FileResponse:
        return FileResponse(STATIC_DIRECTORY / "index.html")

    @app.get("/docs", include_in_schema=False)
    async def redirect_to_reference() -> RedirectResponse:
        return RedirectResponse("/#/api")

    @app.exception_handler(VrdError)
    async def handle_vrd_error(_: Request, error: VrdError) -> JSONResponse:
        statuses = (status for error_type, status in ERROR_STATUSES.items() if isinstance(error, error_type))
        return JSONResponse({"detail": str(error)}, next(statuses, 400))

    @app.exception_handler(ClientDisconnect)
    async def handle_disconnect(_: Request, __: ClientDisconnect) -> JSONResponse:
        return JSONResponse({"detail": "the client disconnected during the upload"}, 400)

    @app.exception_handler(RequestValidationError)
    async def handle_validation_error(_: Request, error: RequestValidationError) -> JSONResponse:
        first_error = error.errors()[0]
        # `loc` is, for example, ("query", "where", 0), or ("body", 17) for invalid JSON.
        name = [part for part in first_error["loc"][:2] if isinstance(part, str)][-1]
        return JSONResponse({"detail": f"`{name}`: {first_error['msg']}"}, 422)

    return app
