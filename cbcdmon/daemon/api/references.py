"""The library's references, with their metadata and policy."""

from dataclasses import replace
from datetime import datetime, tzinfo
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Response
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from cbcdmon.daemon.api import jobs
from cbcdmon.daemon.api.children import run_in_child
from cbcdmon.daemon.api.desk import AtDesk, Desk, Page, Zone
from cbcdmon.daemon.api.reports import CSV_BODY, DateOrder, SentSheet
from cbcdmon.daemon.evidence.stills import to_jpeg
from cbcdmon.errors import InputError
from cbcdmon.library import catalogue
from cbcdmon.spreadsheet.values import DateReader, parse_seconds

router = APIRouter(tags=["references"])

# A constraint also makes pydantic refuse lone surrogates, which could not be sent back as JSON.
Text = Annotated[str, Field(max_length=100_000)]
Seconds = Annotated[
    float, BeforeValidator(lambda given: parse_seconds(given) if isinstance(given, str) else given)
]


class Reference(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: str
    seconds: float
    digest: str
    has_picture: bool
    has_sound: bool
    added_at: datetime
    metadata: dict[str, str]
    policy: catalogue.Policy


class References(BaseModel):
    items: list[Reference]
    next: str | None
    total: int


class PolicyChange(BaseModel):
    """Fields that are left out stay as they are."""

    model_config = ConfigDict(extra="forbid")

    min_seconds: Seconds = 0
    excluded: tuple[tuple[Seconds, Seconds], ...] = ()
    expires_at: str | None = Field(
        default=None, max_length=64, description="A date includes its day."
    )
    licensed_streams: tuple[Text, ...] = ()


class Change(BaseModel):
    """`metadata`, if given, replaces all of the old."""

    model_config = ConfigDict(extra="forbid")

    metadata: dict[Text, Text] | None = None
    policy: PolicyChange = PolicyChange()


class ManifestOutcome(BaseModel):
    """`files` maps the file names in the manifest to their ids."""

    updated: list[str]
    unknown: list[str]
    files: dict[str, str]


@router.get("/references")
async def list_references(
    desk: AtDesk, page: Page, q: Annotated[str, Query(description="In the id or metadata.")] = ""
) -> References:
    def search() -> References:
        found = [
            reference
            for reference in desk.library.references()
            if q.casefold() in "\n".join((reference.id, *reference.metadata.values())).casefold()
        ]
        rest = [reference for reference in found if reference.id > page.cursor]
        return References(
            items=list(map(Reference.model_validate, rest[: page.limit])),
            next=rest[page.limit - 1].id if len(rest) > page.limit else None,
            total=len(found),
        )

    return await desk.in_thread(search)


@router.get("/references/{reference:path}")
async def read_reference(reference: str, desk: AtDesk) -> Reference:
    return Reference.model_validate(_existing(desk, reference))


# Not async: a write waits for LMDB's lock, which a long `add` can hold.
@router.patch("/references/{reference:path}")
def edit_reference(reference: str, change: Change, desk: AtDesk, zone: Zone) -> Reference:
    policy = replace(_existing(desk, reference).policy, **_given(change.policy, zone))
    return Reference.model_validate(desk.library.edit(reference, change.metadata, policy))


@router.delete("/references/{reference:path}", status_code=204)
async def remove_reference(reference: str, desk: AtDesk) -> None:
    """Its past detections stay."""
    _existing(desk, reference)
    async with desk.exports.take():
        await run_in_child(jobs.remove_reference, desk.config.library, reference)


@router.get("/stills/{reference:path}", response_class=Response)
async def read_still(
    reference: str, desk: AtDesk, at: Annotated[float | None, Query(ge=0, le=1e9)] = None
) -> Response:
    """A JPEG of the reference at a second, by default its middle."""
    reference_s = _existing(desk, reference).seconds / 2 if at is None else at
    picture = await desk.in_thread(desk.library.still, reference, reference_s)
    if picture is None:
        raise HTTPException(404, f"{reference!r} has no picture")
    return Response(to_jpeg(picture), media_type="image/jpeg")


@router.post("/manifest", openapi_extra=CSV_BODY)
async def apply_manifest(
    sheet: SentSheet, desk: AtDesk, zone: Zone, date_order: DateOrder = None
) -> ManifestOutcome:
    """Sets the metadata and policy of the references that a CSV manifest names."""
    async with desk.exports.take():
        done = await run_in_child(jobs.apply_manifest, desk.config.library, sheet, zone, date_order)
    return ManifestOutcome(**done)


def _existing(desk: Desk, reference: str) -> catalogue.Reference:
    if found := desk.library.get(reference):
        return found
    raise HTTPException(404, f"there is no reference {reference!r}")


def _given(change: PolicyChange, zone: tzinfo) -> dict[str, Any]:
    fields = change.model_dump(exclude_unset=True)
    if change.expires_at is not None:
        try:
            fields["expires_at"] = DateReader(zone).end(change.expires_at)
        except ValueError as error:
            raise InputError(f"expires_at: {error}") from None
    return fields
