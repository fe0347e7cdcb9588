"""The options that bound a response: what an agent may do, what it may spend, and how events are queued."""

import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from bot0_dagster.common import durations
from bot0_dagster.models import syntax
from bot0_dagster.models.agent_file import normalize_name
from bot0_dagster.models.cron import Cron
from bot0_dagster.models.hosts import HostRule, SecretBinding
from bot0_dagster.models.options import Option, OptionGroup, validate_with

PermissionMode = Literal["auto", "ask", "dangerously_auto"]

YEAR_SECONDS = 366 * 86400

# The name of a file or an entry under agents/. It cannot leave its directory.
ConfigName = Annotated[str, Field(pattern=r"^\w[\w .-]*$")]


def compute_digest_due_time(digest: str, timezone: str, oldest_event_at: datetime) -> datetime:
    """Return when a digest is sent: after a window that starts at `oldest_event_at`, or at a cron slot."""
    if digest.startswith("@") or len(digest.split()) > 2:
        return Cron(digest, timezone).get_next_slot(oldest_event_at)
    return oldest_event_at + timedelta(seconds=durations.parse_whole_seconds(digest))


def _validate_mcp_servers(servers: dict[str, str]) -> None:
    for name, address in servers.items():
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]{0,19}", name) or not address.strip():
            raise ValueError(f"{name!r} must be up to 20 letters and digits, with a command or a URL")


class Permissions(OptionGroup):
    title = "Permissions"

    tools: Annotated[
        bool, Option("Give the agent the built-in tools.", key="built_in_tools", needs_confirmation=True)
    ] = True
    permission_mode: Annotated[
        PermissionMode, Option("auto, ask or dangerously_auto.", "MODE", needs_confirmation=True)
    ] = "auto"
    paths: Annotated[
        list[str],
        Option(
            "A directory or file that it may use. Default: a scratch directory.",
            "PATH",
            needs_confirmation=True,
            is_path=True,
        ),
    ] = []
    read_only_paths: Annotated[
        list[str],
        Option(
            "A directory or file that it may only read.",
            "PATH",
            flag="read-path",
            key="read_only_paths",
            needs_confirmation=True,
            is_path=True,
        ),
    ] = []
    allow_hosts: Annotated[
        list[str],
        validate_with(HostRule.parse),
        Option("A host that it may call without approval.", "HOST", needs_confirmation=True),
    ] = []
    http_secrets: Annotated[
        list[str],
        validate_with(SecretBinding.parse),
        Option(
            "Add a secret to those requests.", "'VARIABLE METHODS PREFIX [HEADER]'", needs_confirmation=True
        ),
    ] = []
    mcp_servers: Annotated[
        dict[str, str],
        validate_with(_validate_mcp_servers),
        Option(
            "An MCP server: a command, or 'URL [TOKEN_VARIABLE]'.",
            "NAME=SERVER",
            flag="mcp",
            key="mcp_servers",
            syntax=syntax.build_pair_syntax("--mcp NAME=SERVER"),
            needs_confirmation=True,
        ),
    ] = {}
    mcp_configs: Annotated[
        list[ConfigName],
        Option(
            "An MCP server in agents/_config/mcp-servers.json.", "NAME", key="mcp", needs_confirmation=True
        ),
    ] = []
    toolkit: Annotated[
        str | None,
        Field(pattern=r"^[a-z0-9_-]{0,100}$"),
        Option(
            "Give it the tools of this Composio toolkit.",
            "NAME",
            syntax=syntax.LOWERCASE,
            needs_confirmation=True,
        ),
    ] = None
    custom_tools: Annotated[
        list[ConfigName],
        Option("Give it the tools in agents/_config/tools/NAME.py.", "NAME", needs_confirmation=True),
    ] = []
    skills: Annotated[
        list[ConfigName],
        Option("Give it the skill in agents/_config/skills/NAME.", "NAME", needs_confirmation=True),
    ] = []
    agents: Annotated[
        list[Annotated[ConfigName, AfterValidator(normalize_name)]],
        Option("An agent that it may call with run_agent.", "NAME", needs_confirmation=True),
    ] = []
    auto_approve: Annotated[
        list[str],
        Option(
            "A tool that needs no approval in auto mode, such as file_delete or 'db_*'.",
            "TOOL",
            needs_confirmation=True,
        ),
    ] = []
    confirm_tools: Annotated[
        list[str],
        Option(
            "A tool or HTTP method that needs approval, such as bash, 'db_*' or POST.",
            "TOOL",
            flag="confirm",
            needs_confirmation=True,
        ),
    ] = []
    strict_confirm: Annotated[
        bool,
        Option("A tool that matches both confirm and auto-approve needs approval.", needs_confirmation=True),
    ] = True
    approval_seconds: Annotated[
        int,
        Field(ge=1, le=YEAR_SECONDS),
        Option(
            "How long an approval request stays open.",
            "TIME",
            flag="approval-expiry",
            key="confirm_timeout",
            syntax=syntax.WHOLE_DURATION,
        ),
    ] = 3 * 86400

    @property
    def bindings(self) -> list[SecretBinding]:
        return [SecretBinding.parse(text) for text in self.http_secrets]

    @property
    def host_rules(self) -> list[HostRule]:
        return [*map(HostRule.parse, self.allow_hosts), *(binding.host_rule for binding in self.bindings)]

    @property
    def uses_config_directory(self) -> bool:
        """Whether the agent loads code or servers from agents/_config."""
        return bool(self.custom_tools or self.skills or self.mcp_configs)


class Limits(OptionGroup):
    title = "Limits"

    budget_usd: Annotated[
        Decimal, Field(ge=0, le=10**6), Option("Dollars a day.", "USD", flag="budget", syntax=syntax.DOLLARS)
    ] = Decimal(5)
    budget_tokens: Annotated[
        int,
        Field(ge=0, le=10**12),
        Option("Tokens a day, for a model with no price.", "N", flag="token-budget"),
    ] = 2_000_000
    budget_commands: Annotated[
        int, Field(ge=0, le=10**9), Option("Commands a day.", "N", flag="command-budget")
    ] = 200
    max_cost_usd: Annotated[
        Decimal | None,
        Option(
            "Dollars for an event.",
            "USD",
            flag="max-cost",
            key="settings.max_cost_usd",
            syntax=syntax.DOLLARS,
        ),
    ] = None
    max_tool_calls: Annotated[
        int, Field(ge=1, le=10_000), Option("Tool calls for an event.", "N", key="settings.max_tool_calls")
    ] = 50
    max_session_tokens: Annotated[
        int,
        Field(ge=1, le=10**9),
        Option("Tokens for an event.", "N", flag="max-tokens", key="settings.max_execution_tokens"),
    ] = 500_000
    max_session_seconds: Annotated[
        int,
        Field(ge=1, le=86400),
        Option(
            "The agent's timeout for one attempt.",
            "TIME",
            flag="max-time",
            key="settings.timeout",
            syntax=syntax.WHOLE_DURATION,
        ),
    ] = 900
    loop_detection: Annotated[
        bool, Option("Stop an agent that keeps repeating one tool call.", key="settings.loop_detection")
    ] = True


class Queueing(OptionGroup):
    title = "Queueing"

    concurrency: Annotated[int, Field(ge=1, le=200), Option("Events processed at once.", "N")] = 1
    max_attempts: Annotated[int, Field(ge=1, le=100), Option("Attempts for each event.", "N")] = 12
    rate_count: Annotated[
        int,
        Field(ge=0, le=10**6),
        Option(
            "At most N sessions in the rate window, such as 10/h. 0 is no limit.",
            "N/TIME",
            flag="rate-limit",
            syntax=syntax.RATE,
            companion="rate_seconds",
        ),
    ] = 0
    rate_seconds: Annotated[int, Field(ge=1, le=YEAR_SECONDS), Option("The rate window, in seconds.")] = 3600
    digest: Annotated[
        str,
        validate_with(lambda digest: compute_digest_due_time(digest, "UTC", datetime.now(UTC))),
        Option("Process events together: after a window, or at a cron time.", "TIME|CRON"),
    ] = ""
