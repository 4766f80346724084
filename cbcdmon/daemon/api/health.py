"""Probes, metrics, the daemon's status and the console's session."""

import time

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client.exposition import choose_encoder
from pydantic import BaseModel

from cbcdmon.daemon.api import guard
from cbcdmon.daemon.api.desk import AtDesk

probes = APIRouter(tags=["health"], default_response_class=PlainTextResponse)
router = APIRouter(tags=["health"])


class Status(BaseModel):
    version: str
    ready: bool
    problems: list[str]
    timezone: str | None
    token_required: bool
    max_upload_bytes: int


@probes.get("/healthz")
async def check_health(request: Request, desk: AtDesk) -> Response:
    """503 while the journal or delivery is failing. A stream that is down does not count."""
    problems = desk.supervisor.health()
    if problems and not guard.is_signed_in(request, desk.config.http.token):
        problems = ["unhealthy"]
    return PlainTextResponse("\n".join(problems or ["ok"]) + "\n", 503 if problems else 200)


@probes.get("/readyz")
async def check_readiness(desk: AtDesk) -> Response:
    """503 while starting and stopping."""
    ready = desk.supervisor.ready
    return PlainTextResponse("ready\n" if ready else "not ready\n", 200 if ready else 503)


@probes.get("/metrics")
def read_metrics(request: Request, desk: AtDesk) -> Response:
    """For Prometheus."""
    encode, media_type = choose_encoder(request.headers.get("accept", ""))
    return Response(encode(desk.supervisor.registry), media_type=media_type)


@router.get("/status")
async def read_status(request: Request, desk: AtDesk) -> Status:
    return Status(
        version=request.app.version,
        ready=desk.supervisor.ready,
        problems=desk.supervisor.health(),
        timezone=desk.config.timezone,
        token_required=desk.config.http.token is not None,
        max_upload_bytes=int(desk.config.http.max_upload_mb * 1e6),
    )


@router.post("/session", status_code=204)
async def sign_in(request: Request, response: Response, desk: AtDesk) -> None:
    """Trades the token for a cookie, which a browser can send for pictures and the event feed."""
    token = desk.config.http.token
    if token is None or not guard.has_token(request, token):
        raise HTTPException(401, "a session needs the token", {"WWW-Authenticate": "Bearer"})
    response.set_cookie(
        guard.cookie_name(request),
        guard.session_cookie(token, int(time.time()) + guard.SESSION_S),
        max_age=guard.SESSION_S,
        httponly=True,
        samesite="lax",
        secure=request.headers.get("origin", "").startswith("https:"),
    )


@router.delete("/session", status_code=204)
async def sign_out(request: Request, response: Response) -> None:
    response.delete_cookie(guard.cookie_name(request))
