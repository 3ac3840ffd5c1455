"""The routes for the current user, rule sets, legal holds and the audit log."""

from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request, Response

from ebbtide.adapters.serializers import serialize_user
from ebbtide.adapters.web.api import schemas
from ebbtide.adapters.web.api.dependencies import (
    LONG_REQUEST_LIMIT,
    JsonResponse,
    authorize_request,
    get_authorized_supervisor,
)
from ebbtide.adapters.web.api.schemas import DEFAULT_LIMIT, Limit
from ebbtide.engine.errors import BadInput, FaultyFile, Problem
from ebbtide.engine.service.auth import audit_log
from ebbtide.engine.service.planning import holds
from ebbtide.engine.service.rules import lookup
from ebbtide.engine.service.rules.deployment import DeploymentRejectedError
from ebbtide.engine.service.rules.editor import RuleSetConflictError, RuleSetDraft
from ebbtide.engine.service.runtime.app_context import AppContext
from ebbtide.engine.service.runtime.config_schema import DEFAULT_SPACE_NAME
from ebbtide.engine.service.runtime.rule_set_repository import RuleSetRepository, get_rule_set_name
from ebbtide.engine.yaml_file import YamlFile

_MAX_REPORTED_REJECTION_REASONS = 10

router = APIRouter(prefix="/api")


@router.get("/me", name="me", response_model=schemas.Me)
def read_caller(request: Request) -> Response:
    """Return the user that the token belongs to, and the spaces that the user can access."""
    app_context = authorize_request(request, space_name=None)
    return JsonResponse(serialize_user(app_context.access_control))


@router.get("/rules", name="rules", response_model=list[schemas.RuleSet])
def list_rule_sets(request: Request, space: str = DEFAULT_SPACE_NAME) -> Response:
    """List the deployed rule sets that apply to a space."""
    app_context = authorize_request(request, space)
    return JsonResponse(_serialize_deployed_rule_sets(app_context, space))


@router.post("/rules/deploy", name="deploy", dependencies=[LONG_REQUEST_LIMIT], response_model=schemas.RuleSet)
def deploy_rule_set(request: Request, body: schemas.DeployRequest, space: str = DEFAULT_SPACE_NAME) -> Response:
    """Check, test and deploy a rule set. It replaces a deployed rule set of the same name."""
    app_context = authorize_request(request, space, "rule-editor")
    try:
        rule_set_name = get_rule_set_name(YamlFile(body.text, "text"))
        rule_set_draft = RuleSetDraft.from_name(app_context, space, rule_set_name, body.group)
        _require_deployed_revision(rule_set_draft, body.replaces)
        result = rule_set_draft.deploy_text(app_context, space, body.text, body.force)
    except FaultyFile as error:
        raise BadInput(f"text: {error}") from None
    except DeploymentRejectedError as error:
        raise HTTPException(HTTPStatus.CONFLICT, _format_rejection(error)) from None
    return JsonResponse(_serialize_rule_set(result.repository, result.revision, body.text))


@router.post("/rules/remove", dependencies=[LONG_REQUEST_LIMIT], response_model=list[schemas.RuleSet])
def remove_rules(
    request: Request,
    name: str,
    space: str = DEFAULT_SPACE_NAME,
    replaces: Annotated[int | None, Query(ge=1, description="Fail unless this revision is deployed.")] = None,
) -> Response:
    """Remove a rule set from deployment, and return the remaining rule sets."""
    app_context = authorize_request(request, space, "rule-editor").copy_with_reloaded_config()
    rule_set_draft = RuleSetDraft.from_name(app_context, space, name)
    _require_deployed_revision(rule_set_draft, replaces)
    rule_set_draft.remove_rule_set(app_context)
    return JsonResponse(_serialize_deployed_rule_sets(app_context.copy_with_reloaded_config(), space))


@router.get("/holds", name="holds", response_model=list[holds.Held])
def list_holds(request: Request, space: str = DEFAULT_SPACE_NAME) -> Response:
    """List the legal holds."""
    space_cache = get_authorized_supervisor(request, space).space_cache
    with space_cache.lock_if_fresh() as view:
        if view:
            return JsonResponse(holds.summarize_holds(view.assessment, view.session.holds))
    app_context = authorize_request(request, space)
    return JsonResponse(holds.list_holds(app_context, space))


@router.post("/holds/add", dependencies=[LONG_REQUEST_LIMIT], response_model=list[holds.Held])
def add_hold(request: Request, body: schemas.HoldRequest, space: str = DEFAULT_SPACE_NAME) -> Response:
    """Forbid every move and purge of the things in `ids`, or of all things for which `when` is not false."""
    app_context = authorize_request(request, space)
    return JsonResponse(holds.create_holds(app_context, space, body.ids, body.when, body.reason))


@router.post("/holds/release", dependencies=[LONG_REQUEST_LIMIT], response_model=list[holds.Held])
def release_hold(request: Request, hold: Annotated[int, Query(ge=1)], space: str = DEFAULT_SPACE_NAME) -> Response:
    """Release a legal hold."""
    app_context = authorize_request(request, space)
    return JsonResponse(holds.release_holds(app_context, space, [str(hold)]))


@router.get("/audit", name="audit", response_model=list[audit_log.Entry])
def list_audit_entries(request: Request, space: str = DEFAULT_SPACE_NAME, limit: Limit = DEFAULT_LIMIT) -> Response:
    """List the entries of the audit log, newest first."""
    app_context = authorize_request(request, space)
    return JsonResponse(audit_log.list_audit_entries(app_context, space, limit))


def _require_deployed_revision(rule_set_draft: RuleSetDraft, expected_revision: int | None) -> None:
    """Raise `RuleSetConflictError` unless `expected_revision` is deployed. 0 means no revision, and None means any."""
    if expected_revision is None:
        return
    deployed_revision = rule_set_draft.repository.find_revision_number(rule_set_draft.base_text or "") or 0
    if deployed_revision != expected_revision:
        raise RuleSetConflictError(rule_set_draft.base_text)


def _format_rejection(error: DeploymentRejectedError) -> str:
    lines = [str(error)]
    for reason in error.reasons[:_MAX_REPORTED_REJECTION_REASONS]:
        problem = reason if isinstance(reason, Problem) else reason.problem
        lines.append(str(problem))
    return "\n".join(lines)


def _serialize_deployed_rule_sets(app_context: AppContext, space_name: str) -> list[dict[str, object]]:
    records = []
    for rule_set in lookup.list_deployed_rule_sets(app_context, space_name):
        text = rule_set.file.text if rule_set.file else None
        revision = rule_set.repository.find_revision_number(text or "")
        records.append(_serialize_rule_set(rule_set.repository, revision, text))
    return records


def _serialize_rule_set(repository: RuleSetRepository, revision: int | None, text: str | None) -> dict[str, object]:
    return {"name": repository.name, "audience": str(repository.scope), "revision": revision, "text": text}
