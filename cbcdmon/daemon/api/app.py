"""Puts the routes together, and gives every failure one shape: {"detail": "what is wrong"}."""

from importlib.metadata import version

from fastapi import FastAPI, Request, Security
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from starlette.requests import ClientDisconnect

from cbcdmon.daemon.api import detections, feed, gaps, health, references, reports, streams, uploads
from cbcdmon.daemon.api.console import add_console
from cbcdmon.daemon.api.desk import Desk, Turns
from cbcdmon.daemon.api.guard import Guard
from cbcdmon.errors import CbcdmonError

PREFIX = "/api/v1"


def create_app(desk: Desk) -> FastAPI:
    app = FastAPI(
        title="cbcdmon",
        version=version("cbcdmon"),
        openapi_url=f"{PREFIX}/openapi.json",
        docs_url=None,  # FastAPI's viewers load their scripts from a CDN.
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.desk = desk
    app.state.uploads = uploads.Uploads(desk)
    app.state.previews = detections.Previews(desk)
    app.state.feeds = Turns("event feeds", feed.MAX_FEEDS)
    # This only declares the token in OpenAPI. The guard checks it.
    token = Security(HTTPBearer(auto_error=False))
    for module in (streams, references, uploads, detections, gaps, feed, reports, health):
        app.include_router(module.router, prefix=PREFIX, dependencies=[token])
    app.include_router(health.probes)
    add_console(app)
    for kind in (CbcdmonError, RequestValidationError, ClientDisconnect, OSError):
        app.add_exception_handler(kind, _explain)
    app.add_middleware(Guard, http=desk.config.http)
    return app


async def _explain(_: Request, error: Exception) -> JSONResponse:
    detail = str(error)
    if isinstance(error, RequestValidationError):
        # Never the input itself, which may hold a password.
        detail = "; ".join(
            f"{'.'.join(map(str, problem['loc'][1:])) or 'the JSON body'}: "
            + problem["msg"].removeprefix("Value error, ")
            for problem in error.errors()[:10]
        )
    elif isinstance(error, OSError):
        return JSONResponse({"detail": error.strerror}, 500)
    elif type(error) is CbcdmonError:
        return JSONResponse({"detail": detail}, 500)
    return JSONResponse({"detail": detail}, 422)
