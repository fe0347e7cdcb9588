"""Converts between triggers and rows of ctx0_triggers."""

from psycopg import sql

from bot0_dagster.db import workspaces
from bot0_dagster.db.database import Row
from bot0_dagster.models.execution import POLICY_CLASSES, ExecutionConfig
from bot0_dagster.models.improvement_note import ImprovementNote
from bot0_dagster.models.options import collect_declarations
from bot0_dagster.models.poll import ErrorLogEntry
from bot0_dagster.models.response import AgentResponse, CommandResponse
from bot0_dagster.models.trigger import IDENTITY_FIELDS, Definition, Trigger
from bot0_dagster.sources import registry

# The options that have a column. Each other one is a key of the column `options`, unless it has its default.
OPTION_COLUMNS = (
    *("description", "cwd", "cron_timezone", "failover", "expect_within_seconds"),
    *("response_prompt", "response_model", "response_command", "notify", "external"),
    *("tools", "permission_mode", "paths", "read_only_paths", "allow_hosts", "http_secrets", "mcp_servers"),
    *("toolkit", "auto_approve", "confirm_tools", "approval_seconds"),
    *("budget_usd", "budget_tokens", "budget_commands"),
    *("max_tool_calls", "max_session_tokens", "max_session_seconds"),
    *("concurrency", "max_attempts", "rate_count", "rate_seconds", "digest"),
    *("cron_expression", "missed", "timeout_seconds", "auto_resume"),
    *("detector", "detection_script", "script_name", "inputs", "secret_inputs"),
    *("webhook_scheme", "webhook_secret_env", "payload_filter"),
    *("composio_slug", "composio_config", "composio_account_id"),
    *("watch_paths", "watch_events", "watch_include", "watch_exclude", "watch_recursive"),
    *("debounce_seconds", "max_wait_seconds"),
)
_DEFINITION_COLUMNS = (*IDENTITY_FIELDS, *OPTION_COLUMNS)
_STATUS_FIELDS = [name for name in Trigger.__pydantic_fields__ if name not in Definition.__pydantic_fields__]

# `external` is left out: a claim is for bot0's own response, which `bot0 test` runs for any trigger.
_EXECUTION_DECLARATIONS = collect_declarations(
    ExecutionConfig, AgentResponse, CommandResponse, *POLICY_CLASSES.values()
)
_EXECUTION_FIELDS = [
    "agent_file",
    *(item.name for item in _EXECUTION_DECLARATIONS if item.name in OPTION_COLUMNS),
]


def _join_columns(names: list[str]) -> str:
    return ", ".join([*(f"t.{name}" for name in (*names, "options")), workspaces.WORKSPACE_COLUMNS])


# Select lists for a query on `ctx0_triggers t`, which `build_trigger` and `pop_execution_config` read.
TRIGGER_COLUMNS = (
    _join_columns([*_DEFINITION_COLUMNS, *(name for name in _STATUS_FIELDS if name != "next_run_at")])
    + ", (SELECT next_run_at FROM ctx0_schedules WHERE id = t.schedule_id)"
)
EXECUTION_COLUMNS = _join_columns(_EXECUTION_FIELDS)


def build_trigger(row: Row) -> Trigger:
    """Return the trigger in `row`, which has the TRIGGER_COLUMNS."""
    fields = row["options"] | {name: row[name] for name in _DEFINITION_COLUMNS}
    fields = workspaces.decode_paths(fields, row, registry.list_stored_declarations(fields))
    attributes = {name: row[name] for name in ("name", "target_daemon_id", *_STATUS_FIELDS)}
    attributes |= parse_logs(row) | {"source": registry.load_stored_source(fields)}
    return Trigger.from_stored_fields(fields, attributes)


def parse_logs(row: Row) -> Row:
    """Return the columns `error_log` and `improvement_notes` of `row` as lists of objects."""
    return {
        "error_log": [ErrorLogEntry.from_json(entry) for entry in row["error_log"]],
        "improvement_notes": [ImprovementNote.from_json(note) for note in row["improvement_notes"]],
    }


def pop_execution_config(row: Row) -> ExecutionConfig:
    """Remove the EXECUTION_COLUMNS from `row`, and return the config that they hold."""
    fields = row.pop("options") | {name: row.pop(name) for name in _EXECUTION_FIELDS}
    fields = workspaces.decode_paths(fields, row, _EXECUTION_DECLARATIONS)
    del row["target_workspace"], row["source_workspace"]
    return ExecutionConfig.from_stored_fields(fields)


def build_columns(definition: Definition) -> Row:
    """Return the columns that store `definition`. Those of other source kinds are reset."""
    declarations = definition.list_declarations()
    fields = workspaces.encode_paths(definition.to_fields(), definition.target_daemon_id, declarations)
    defaults = {item.name: item.default for item in declarations if not item.parent}
    options = {
        name: value
        for name, value in fields.items()
        if name not in _DEFINITION_COLUMNS and value != defaults.get(name)
    }
    return {name: fields.get(name, sql.DEFAULT) for name in _DEFINITION_COLUMNS} | {"options": options}
