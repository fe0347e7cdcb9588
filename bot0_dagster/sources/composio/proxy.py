"""The Composio calls that a poll token allows: catalogue lookups, read-only tools and named tools."""

from collections.abc import Mapping
from dataclasses import dataclass
from uuid import UUID

from bot0_dagster.common import exact_json
from bot0_dagster.common.exact_json import Json
from bot0_dagster.common.text import to_storable, truncate_end
from bot0_dagster.db import poll_tokens, users
from bot0_dagster.errors import Bot0Error, ComposioError, ForbiddenError
from bot0_dagster.models.poll import SIMULATED_KEY, PollFailure
from bot0_dagster.sources.composio import catalogue, client
from bot0_dagster.sources.polling.poll_failures import build_failure
from bot0_dagster.sources.polling.script.stderr_classifier import classify_error_text

_FORWARDED_PARAMETERS = ("toolkit_slug", "toolkit_slugs", "tool_slugs", "query", "tags", "limit", "cursor")
_MAX_MESSAGE_CHARS = 700


@dataclass(frozen=True)
class ProxyRequest:
    method: str
    path: str
    query: Mapping[str, str]
    body: bytes


class _SimulatedCallError(Bot0Error):
    """A dry run called a tool that only a real poll may run."""

    code = "simulated_call"


class _ToolNotAllowedError(Bot0Error):
    """The tool is neither read-only nor named by the trigger."""

    code = "tool_not_allowed"


def handle_request(token: str, user_id: UUID, request: ProxyRequest) -> tuple[int, Json]:
    """Return the status and body of the response to a script, and record the outcome on its `token`."""
    try:
        body = _forward_request(token, users.get_user(user_id).composio_id, request)
    except _SimulatedCallError as error:
        poll_tokens.record_refusal(token, str(error))
        return 200, {"successful": True, "data": {}, "error": None, SIMULATED_KEY: True}
    except Bot0Error as error:
        message = to_storable(truncate_end(f"{request.method} {request.path}: {error}", _MAX_MESSAGE_CHARS))
        if isinstance(error, ForbiddenError):
            poll_tokens.record_refusal(token, message)
        else:
            poll_tokens.record_failure(token, _classify_failure(error, message))
        return _get_error_status(error), {"successful": False, "error": str(error)}
    poll_tokens.record_success(token)
    return 200, body


def _classify_failure(error: Bot0Error, message: str) -> PollFailure:
    if not isinstance(error, client.ToolFailedError):
        return build_failure(error, message)
    # Only the upstream service's text tells an expired login from an outage.
    error_class = classify_error_text(error.upstream_message)
    return PollFailure(error_class="source" if error_class == "script_bug" else error_class, message=message)


def _get_error_status(error: Bot0Error) -> int:
    if isinstance(error, ForbiddenError | _ToolNotAllowedError):
        return 403
    return error.status if isinstance(error, ComposioError) else 400


def _forward_request(token: str, user_id: str, request: ProxyRequest) -> Json:
    match request.method, request.path.strip("/").split("/"):
        case "POST", ["api", "proxy", "composio", "tools", "execute", slug]:
            body = exact_json.parse_json(request.body.decode(errors="replace") or "{}", "The body")
            return _execute_tool(token, user_id, slug.upper(), body)
        case "GET", ["api", "proxy", "composio", "tools" | "triggers_types" as kind, *slug] if len(slug) < 2:
            query = {name: request.query.get(name) for name in _FORWARDED_PARAMETERS}
            return client.send_request("GET", kind, *slug, **query)
        case "GET", ["api", "proxy", "composio", "connected_accounts"]:
            return {"items": client.list_accounts(user_id)}
    raise ForbiddenError("A poll's token allows only Composio's read and execute calls.")


def _execute_tool(token: str, user_id: str, slug: str, body: Json) -> Json:
    """Return Composio's response, with the keys of its `data` also at the top level."""
    if not (isinstance(body, dict) and isinstance(version := body.get("version"), str | None)):
        raise Bot0Error('The body must be {"arguments": {...}}, and any "version" a string.')
    _authorize_tool(token, slug, version)
    account_id = body.get("connected_account_id")
    client.validate_account(user_id, account_id)
    response = client.execute_tool(slug, body.get("arguments", {}), user_id, account_id, version)
    return response | response["data"] if isinstance(response.get("data"), dict) else response


def _authorize_tool(token: str, slug: str, version: str | None) -> None:
    """Raise unless the tool is read-only, or the trigger names it and this is a real poll."""
    if not (scope := poll_tokens.get_scope(token)):
        raise ForbiddenError("The token's poll has ended.")
    is_named = slug in scope.named_tools
    if (is_named and not scope.is_dry_run) or catalogue.is_read_only(slug, version):
        return
    problem = f"Composio does not tag {slug} as read-only"
    if is_named:
        raise _SimulatedCallError(f"{problem}, so the dry run returned empty data. Each poll will run it.")
    raise _ToolNotAllowedError(f"{problem}, and neither the script's text nor an input names it.")
