"""What `cbcdmon report` prints, as downloads."""

from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import FileResponse

from cbcdmon.daemon.api import jobs
from cbcdmon.daemon.api.desk import AtDesk, Period, Zone
from cbcdmon.daemon.reports import TOLERANCE_S
from cbcdmon.daemon.reports.tables import Report
from cbcdmon.daemon.reports.window import local_time
from cbcdmon.spreadsheet.reading import Sheet

CSV_BODY = {"requestBody": {"required": True, "content": {"text/csv": {}}}}

router = APIRouter(prefix="/reports", tags=["reports"], default_response_class=FileResponse)


async def _sheet(request: Request, encoding: str = Sheet.encoding) -> Sheet:
    return Sheet("the file", await request.body(), encoding)


async def _report(
    desk: AtDesk,
    window: Period,
    zone: Zone,
    kind: Annotated[Literal["csv", "json"], Query(alias="format")] = "csv",
) -> Report:
    streams = [status.id for status in desk.supervisor.streams()]
    return Report(desk.config.state, window, zone, streams, kind == "json")


SentSheet = Annotated[Sheet, Depends(_sheet)]
Wanted = Annotated[Report, Depends(_report)]
DateOrder = Literal["dmy", "mdy", "ymd"] | None


@router.get("/as-run")
async def download_as_run(desk: AtDesk, report: Wanted) -> Response:
    """One row for each airing."""
    name = _name("as-run", report)
    return await desk.download(name, jobs.write_report, Report.write_as_run, report)


@router.get("/gaps")
async def download_gaps(desk: AtDesk, report: Wanted) -> Response:
    """One row for each period in which a stream was not watched."""
    return await desk.download(_name("gaps", report), jobs.write_report, Report.write_gaps, report)


@router.post("/reconciliation", openapi_extra=CSV_BODY)
async def reconcile_bookings(
    desk: AtDesk,
    report: Wanted,
    sheet: SentSheet,
    tolerance: Annotated[float, Query(ge=0, le=86_400, description="Seconds.")] = TOLERANCE_S,
    date_order: DateOrder = None,
) -> Response:
    """The body is the CSV file of bookings. One row for each, and for each unbooked airing."""
    details = (report, sheet, desk.config.library, tolerance, date_order)
    name = _name("reconciliation", report)
    return await desk.download(name, jobs.write_report, Report.write_reconciliation, *details)


def _name(kind: str, report: Report) -> str:
    day = f"-{local_time(report.window.start, report.zone)[:10]}" if report.window.start else ""
    return f"{kind}{day}.{'json' if report.as_json else 'csv'}"
