"""The routes for documents, posted records, jobs, plans and labels."""

from http import HTTPStatus
from typing import Annotated, Literal

from fastapi import APIRouter, Header, HTTPException, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from ebbtide.adapters.serializers import serialize_explain_result, serialize_step
from ebbtide.adapters.web.api import schemas
from ebbtide.adapters.web.api.dependencies import (
    LONG_REQUEST_LIMIT,
    JsonResponse,
    authorize_request,
    get_authorized_supervisor,
    get_raw_query_values,
)
from ebbtide.adapters.web.api.label_stream import LabelStream
from ebbtide.adapters.web.api.schemas import DEFAULT_LIMIT, Limit
from ebbtide.adapters.web.app_state import get_daemon
from ebbtide.adapters.web.auth_middleware import get_app_context
from ebbtide.engine.actions.steps import Step
from ebbtide.engine.errors import BadInput
from ebbtide.engine.formatting import format_timestamp
from ebbtide.engine.service.admin.status import JobStatus, Status, get_job_status, get_space_status
from ebbtide.engine.service.daemon import jobs, queries
from ebbtide.engine.service.daemon.space_cache import SpaceView
from ebbtide.engine.service.execution.apply import StepSelection
from ebbtide.engine.service.execution.approval import TicketApproval
from ebbtide.engine.service.execution.results import RunResult
from ebbtide.engine.service.execution.undo import undo_run
from ebbtide.engine.service.planning import planner
from ebbtide.engine.service.planning.disk_survey import TreeLimits
from ebbtide.engine.service.planning.labels import DocumentLabel, set_labels
from ebbtide.engine.service.runtime.config_schema import DEFAULT_SPACE_NAME
from ebbtide.engine.service.views.disk_usage import load_usage_report
from ebbtide.engine.space.schema import ActionName, CategoryName, VisibilityName
from ebbtide.engine.usage_report import UsageReport

Cursor = Annotated[str, Query(pattern=queries.CURSOR_PATTERN, description="A cursor, 0-0 for all decisions, or 'now'.")]

_INITIAL_CURSOR = "0-0"
_MAX_IDS_PER_QUERY = 1000

router = APIRouter(prefix="/api")


@router.get(
    "/documents",
    name="documents",
    responses=schemas.describe_success_response({"type": "array", "items": schemas.DECISION_SCHEMA}),
)
async def list_documents(
    request: Request,
    space: str = DEFAULT_SPACE_NAME,
    id: Annotated[list[str], Query(max_length=_MAX_IDS_PER_QUERY)] = [],  # noqa: B006
    category: CategoryName | None = None,
    visibility: VisibilityName | None = None,
    action: ActionName | None = None,
    kind: Literal["file", "image", "email", "page", "post"] | None = None,
    type: str | None = None,
    rule: str | None = None,
    folder: str | None = None,
    after: Annotated[int, Query(ge=-1, le=2**31)] = -1,
    limit: Limit = DEFAULT_LIMIT,
) -> Response:
    """List the present documents that match every filter. The header `Link` has the URL of the next page."""
    space_cache = get_authorized_supervisor(request, space).space_cache
    has_undecodable_id = "\N{REPLACEMENT CHARACTER}" in "".join(id)
    ids = get_raw_query_values(request, "id") if has_undecodable_id else id
    directory = get_raw_query_values(request, "folder")[0] if folder else folder
    filters = {"category": category, "visibility": visibility, "action": action, "kind": kind, "type_": type}

    def query_page(view: SpaceView) -> queries.DocumentPage:
        return queries.query_documents(view, ids, after, limit, directory, rule=rule, **filters)

    def refresh_and_query_page() -> queries.DocumentPage:
        with space_cache.refresh_and_lock(ids) as view:
            return query_page(view)

    page = None
    if ids:  # a lookup by ID in a fresh cache is too little work to be worth a thread
        with space_cache.lock_if_fresh(ids) as fresh_view:
            if fresh_view:
                page = query_page(fresh_view)
    if page is None:
        page = await run_in_threadpool(refresh_and_query_page)

    headers = {"X-Total-Count": str(page.total_count)}
    if page.next_cursor is not None:
        headers["Link"] = f'<{request.url.include_query_params(after=page.next_cursor)}>; rel="next"'
    return JsonResponse(page.decisions, headers=headers)


@router.get("/explanation", name="explanation", responses=schemas.describe_success_response(schemas.EXPLANATION_SCHEMA))
def explain_document(request: Request, id: str, space: str = DEFAULT_SPACE_NAME) -> Response:
    """Explain the values and the decision of a thing, in the format of `explain --json`."""
    thing_id = get_raw_query_values(request, "id")[-1]
    space_cache = get_authorized_supervisor(request, space).space_cache
    with space_cache.refresh_and_lock([thing_id]) as (session, assessment):
        row = session.space.ids.codes_by_value.get(thing_id)
        if row is None:
            raise HTTPException(HTTPStatus.NOT_FOUND, f"id: unknown id {thing_id!a}")
        has_source_failures = bool(space_cache.source_failures)
        result = planner.build_explain_result(session, assessment, row, has_source_failures)
        return JsonResponse(serialize_explain_result(result))


def _register_post_route(record_type: str) -> None:
    """Register the route that imports records of `record_type`."""

    @router.post(
        f"/{record_type}",
        name=f"post_{record_type}",
        description=(
            f"Store a list of {record_type} in the import format, atomically. They are on disk before the response."
        ),
        openapi_extra=schemas.describe_post_body(record_type),
        response_model=schemas.Accepted,
    )
    async def post_records(request: Request, space: str = DEFAULT_SPACE_NAME) -> Response:
        space_cache = get_authorized_supervisor(request, space, "reviewer").space_cache
        body = await request.body()
        accepted_count = await run_in_threadpool(space_cache.post_records, get_app_context(request), record_type, body)
        return JsonResponse({"accepted": accepted_count})


_register_post_route("things")
_register_post_route("links")
_register_post_route("events")


@router.get("/status", name="status", response_model=Status)
def read_status(request: Request, space: str = DEFAULT_SPACE_NAME) -> Response:
    """Return the status of a space, in the format of `status --json`."""
    app_context = authorize_request(request, space)
    daemon = get_daemon(request.app)
    supervisor = daemon.supervisors.get(space)
    cached_session = supervisor.space_cache.lock_if_loaded() if supervisor else None
    status = get_space_status(app_context, space, cached_session)
    config_error = daemon.config_reloader.error_message
    if config_error and app_context.access_control.has_role("admin"):
        status.problems.append(config_error)
    return JsonResponse(status)


@router.post("/runs", name="run", dependencies=[LONG_REQUEST_LIMIT], response_model=JobStatus)
def run_job(request: Request, body: schemas.RunRequest | None = None, space: str = DEFAULT_SPACE_NAME) -> Response:
    """Run a job now, and respond when it has ended. Wait up to ten seconds for a job that is already running."""
    supervisor = get_authorized_supervisor(request, space, "reviewer")
    job_name = body.job if body else "assess"
    job_record = supervisor.run_job_for_user(get_app_context(request), job_name)
    space_config = supervisor.space_cache.config_reloader.reload_if_changed().get_space_config(space)
    return JsonResponse(get_job_status(job_record, space_config.schedule))


@router.get("/usage", name="usage", dependencies=[LONG_REQUEST_LIMIT], response_model=UsageReport)
def read_usage(
    request: Request,
    space: str = DEFAULT_SPACE_NAME,
    directory: str = "",
    depth: Annotated[int, Query(ge=0)] = 1,
    limit: Annotated[int, Query(ge=1)] = DEFAULT_LIMIT,
) -> Response:
    """Return the disk usage of a directory, or of all sources, with the `limit` largest entries of each level."""
    space_cache = get_authorized_supervisor(request, space).space_cache
    raw_directory = get_raw_query_values(request, "directory")[-1] if directory else None
    return JsonResponse(
        load_usage_report(space_cache, get_app_context(request), raw_directory, TreeLimits(depth, limit))
    )


@router.get("/plan", name="plan", response_model=schemas.StandingPlan)
def read_standing_plan(
    request: Request,
    space: str = DEFAULT_SPACE_NAME,
    action: Annotated[list[schemas.StepAction], Query()] = [],  # noqa: B006
    rule: Annotated[list[str], Query()] = [],  # noqa: B006
    offset: Annotated[int, Query(ge=0)] = 0,
    limit: Limit = DEFAULT_LIMIT,
) -> Response:
    """List the steps that await approval, each with the ticket that approves or declines it."""
    space_cache = get_authorized_supervisor(request, space).space_cache
    with space_cache.refresh_and_lock() as view:
        page = queries.query_pending_steps(view, StepSelection(action, rule), slice(offset, offset + limit))
    step_records = [_serialize_pending_step(step, ticket) for step, ticket in page.steps.items()]
    return JsonResponse(vars(page) | {"time": format_timestamp(page.time), "steps": step_records})


@router.post("/approvals", name="approve", dependencies=[LONG_REQUEST_LIMIT], response_model=schemas.RunOutcome)
def approve_steps(request: Request, body: schemas.ApprovalRequest, space: str = DEFAULT_SPACE_NAME) -> Response:
    """Execute the approved steps that are unchanged since they were listed.

    Tickets expire when the rules or the model change.
    """
    if conflicting_tickets := set(body.yes).intersection(body.no):
        raise BadInput(f"no: ticket {min(conflicting_tickets)} is also in 'yes'")
    approval = TicketApproval(body.yes, body.no, max_move_fraction=body.up_to, allow_trash=body.trash)
    space_cache = get_authorized_supervisor(request, space).space_cache
    selection = StepSelection(use_standing_plan=True)
    result = jobs.refresh_and_apply(space_cache, get_app_context(request), selection, approval)
    return JsonResponse(_serialize_run_result(result))


@router.post("/undo", name="undo", dependencies=[LONG_REQUEST_LIMIT], response_model=schemas.RunOutcome)
def undo_previous_run(
    request: Request, body: schemas.UndoRequest | None = None, space: str = DEFAULT_SPACE_NAME
) -> Response:
    """Undo a run."""
    app_context = authorize_request(request, space)
    run_key = body.run if body else None
    return JsonResponse(_serialize_run_result(undo_run(app_context, space, run_key)))


@router.post("/label", dependencies=[LONG_REQUEST_LIMIT], response_model=list[DocumentLabel])
def set_document_labels(request: Request, body: schemas.LabelRequest, space: str = DEFAULT_SPACE_NAME) -> Response:
    """Correct the type or the decision of documents, as the command `label` does, and return their labels."""
    app_context = authorize_request(request, space, "reviewer")
    values_by_slot = body.model_dump(exclude={"ids", "reason"}, exclude_none=True)
    return JsonResponse(set_labels(app_context, space, body.ids, values_by_slot, body.reason))


@router.get("/labels", name="labels", response_model=queries.LabelChanges)
def list_label_changes(
    request: Request, space: str = DEFAULT_SPACE_NAME, after: Cursor = _INITIAL_CURSOR, limit: Limit = DEFAULT_LIMIT
) -> Response:
    """List the decision changes after a cursor that are still in effect, oldest first."""
    space_cache = get_authorized_supervisor(request, space).space_cache
    return JsonResponse(queries.query_label_changes(space_cache, after, limit))


@router.get(
    "/labels/stream",
    response_class=Response,
    responses=schemas.describe_success_response({"type": "string"}, "text/event-stream"),
)
async def stream_labels(
    request: Request,
    space: str = DEFAULT_SPACE_NAME,
    after: Cursor = _INITIAL_CURSOR,
    last_event_id: Annotated[str | None, Header(pattern=queries.CURSOR_PATTERN)] = None,
) -> Response:
    """Stream decision changes as server-sent events. An event ID is a cursor, and `Last-Event-ID` resumes from it."""
    stream = LabelStream(request, space)
    # The first page is loaded before the response starts, so that an error can still set the status code.
    first_page = await run_in_threadpool(stream.load_page, last_event_id or after)
    return StreamingResponse(
        stream.generate_events(first_page), media_type="text/event-stream", headers={"Cache-Control": "no-store"}
    )


def _serialize_pending_step(step: Step, ticket: str) -> dict[str, object]:
    return {
        "ticket": ticket,
        "id": step.path,
        "action": step.action,
        "way": step.direction,
        "size": step.size,
        "rule": step.rule,
        "is_directory": bool(step.detail.is_directory),
    }


def _serialize_run_result(result: RunResult) -> dict[str, object]:
    return {
        "run": result.run_key,
        "steps": [serialize_step(step) for step in result.steps],
        "declined": len(result.declined_steps),
        "lapsed": result.expired_tickets,
        "notices": result.notices,
    }
