"""The part of a trigger that an attempt needs."""

from collections.abc import Callable
from typing import Annotated, Self

from bot0_dagster.models.agent_file import AgentFile
from bot0_dagster.models.options import Fields, Option, OptionGroup
from bot0_dagster.models.policies import Limits, Permissions, Queueing
from bot0_dagster.models.response import RESPONSE_CLASSES, AgentResponse, AnyResponse, select_response_class

POLICY_CLASSES: dict[str, type[OptionGroup]] = {
    "permissions": Permissions,
    "limits": Limits,
    "queueing": Queueing,
}


class ExecutionConfig(OptionGroup):
    """A trigger without its source and its identity. A claim carries one."""

    title = "General"

    notify: Annotated[bool, Option("Send the result, or the event, to BOT0_NOTIFY.", is_common=True)] = False
    cwd: Annotated[
        str, Option("Where its script and command run. Default: the workspace.", "DIRECTORY", is_path=True)
    ]

    response: AnyResponse
    # One of each other kind. Their options are kept for an edit that switches back.
    inactive_responses: tuple[AnyResponse, ...]
    permissions: Permissions
    limits: Limits
    queueing: Queueing
    file: AgentFile | None

    @property
    def agent(self) -> AgentResponse:
        """The agent's options, whether or not the agent is the active `response`."""
        return self.get_response(AgentResponse)

    @property
    def is_agentmd(self) -> bool:
        """Whether Agentmd's conventions apply, such as substitutions in the prompt."""
        return self.file is not None and self.file.dialect == "agentmd"

    def get_response[R: OptionGroup](self, response_class: type[R]) -> R:
        """Return the options of one response kind, whether or not it is the active `response`."""
        responses = (self.response, *self.inactive_responses)
        return next(response for response in responses if isinstance(response, response_class))

    @classmethod
    def from_stored_fields(cls, fields: Fields, attributes: Fields | None = None) -> Self:
        groups = build_groups(fields, lambda group: group.from_stored_fields(fields))
        file = AgentFile.model_construct(**fields["agent_file"]) if fields.get("agent_file") else None
        return super().from_stored_fields(fields, groups | {"file": file} | (attributes or {}))

    def to_fields(self) -> Fields:
        fields = super().to_fields()
        for group in (self.response, *self.inactive_responses, self.permissions, self.limits, self.queueing):
            fields |= group.to_fields()
        return fields | {"agent_file": self.file and self.file.to_fields()}


def build_groups(fields: Fields, build: Callable[[type[OptionGroup]], OptionGroup]) -> Fields:
    """Return the nested groups of an `ExecutionConfig` by attribute name, each created by `build`."""
    responses = {response_class: build(response_class) for response_class in RESPONSE_CLASSES}
    return {
        "response": responses.pop(select_response_class(fields)),
        "inactive_responses": tuple(responses.values()),
        **{name: build(group) for name, group in POLICY_CLASSES.items()},
    }
