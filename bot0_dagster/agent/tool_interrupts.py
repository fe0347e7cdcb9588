"""The exceptions with which a running tool suspends its call until a person decides."""

from bot0_dagster.models.event import ToolCall

QUESTION_REASON = "it is a question"


class ApprovalRequiredError(Exception):
    """The message is the reason for the approval request. The tool must have changed nothing."""


class InputRequiredError(Exception):
    """The tool runs again from its start once the owner has answered `question`."""

    def __init__(self, question: ToolCall) -> None:
        self.question = question
