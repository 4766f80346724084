"""New references: the file is received, then fingerprinted in the background, one at a time."""

import asyncio
import secrets
import shutil
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Query, Request, Response
from pydantic import BaseModel

from cbcdmon.daemon.api import jobs
from cbcdmon.daemon.api.children import run_in_child
from cbcdmon.daemon.api.desk import Desk, Turns
from cbcdmon.errors import CbcdmonError
from cbcdmon.library.catalogue import check_id

MAX_UNFINISHED = 16
MAX_REMEMBERED = 1000
# Uploads share a disk with the journal, and leave it this much.
SPARE_DISK_BYTES = 256_000_000
MEDIA_BODY = {"requestBody": {"required": True, "content": {"application/octet-stream": {}}}}

router = APIRouter(tags=["references"])


class Upload(BaseModel):
    """`progress` is the share that has been fingerprinted."""

    id: str
    reference: str
    state: Literal["queued", "fingerprinting", "added", "unchanged", "failed"] = "queued"
    progress: float = 0.0
    error: str | None = None
    note: str | None = None


class Uploads:
    def __init__(self, desk: Desk) -> None:
        self.known: dict[str, Upload] = {}
        self._desk = desk
        self._unfinished = Turns("uploads", MAX_UNFINISHED)
        self._fingerprinting = asyncio.Lock()

    async def receive(self, request: Request, reference: str, replace: bool, wait: bool) -> Upload:
        async with AsyncExitStack() as held:
            await held.enter_async_context(self._unfinished.take())
            path = self._desk.new_file()
            held.callback(path.unlink, missing_ok=True)
            async for chunk in request.stream():
                await asyncio.to_thread(_append, path, chunk)
            upload = Upload(id=secrets.token_hex(8), reference=reference)
            task = asyncio.create_task(self._add(upload, path, replace, held.pop_all()))
        self._desk.tasks.add(task)
        task.add_done_callback(self._desk.tasks.discard)
        self.known[upload.id] = upload
        if len(self.known) > MAX_REMEMBERED:
            del self.known[next(iter(self.known))]
        if wait:
            await asyncio.wait([task])
        return upload

    async def _add(self, upload: Upload, path: Path, replace: bool, held: AsyncExitStack) -> None:
        def progress(share: float) -> None:
            upload.progress = round(share, 3)

        details = (self._desk.config.library, path, upload.reference, replace)
        try:
            async with held, self._fingerprinting:
                upload.state = "fingerprinting"
                added, upload.note = await run_in_child(
                    jobs.add_reference, *details, progress=progress
                )
            upload.state, upload.progress = "added" if added else "unchanged", 1.0
        except (CbcdmonError, OSError) as error:
            upload.state, upload.error = "failed", str(error).replace("--replace", "replace")


def _append(path: Path, chunk: bytes) -> None:
    if shutil.disk_usage(path.parent).free < SPARE_DISK_BYTES + len(chunk):
        raise HTTPException(507, "the daemon's disk is too full for this upload")
    with path.open("ab") as file:
        file.write(chunk)


@router.put("/references/{reference:path}", status_code=202, openapi_extra=MEDIA_BODY)
async def upload_reference(
    reference: str,
    request: Request,
    response: Response,
    replace: Annotated[bool, Query(description="Allow other content under a used id.")] = False,
    wait: Annotated[bool, Query(description="Answer 200 or 422 when it is done.")] = False,
) -> Upload:
    """The body is the media file itself. Follow the answer's `Location` for progress."""
    check_id(reference)
    uploads: Uploads = request.app.state.uploads
    upload = await uploads.receive(request, reference, replace, wait)
    if wait and upload.state not in ("added", "unchanged"):
        raise HTTPException(422, upload.error or "the daemon is stopping")
    response.status_code = 200 if wait else 202
    response.headers["Location"] = request.app.url_path_for("read_upload", upload=upload.id)
    return upload


@router.get("/uploads/{upload}")
async def read_upload(upload: str, request: Request) -> Upload:
    uploads: Uploads = request.app.state.uploads
    if upload not in uploads.known:
        raise HTTPException(404, "there is no such upload; the daemon may have restarted")
    return uploads.known[upload]
