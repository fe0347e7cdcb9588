"""Scripts the stub model, and inspects the size and cost of its requests."""

import json
import re

from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.services import permission_summary
from tests.support.servers import create_completion, create_tool_call


def create_file_reads(deployment, file_count):
    """Return a script that reads files of 1,500 words, each of which ends in END-<index>."""
    for index in range(file_count):
        deployment.write_file(f"source/{index}.txt", "word " * 1500 + f"END-{index}")
    return [create_tool_call("file_read", path=f"{index}.txt") for index in range(file_count)]


def count_words(messages):
    return sum(len(str(message.get("content")).split()) for message in messages)


def get_output_limit(request):
    return request.body.get("max_completion_tokens") or request.body["max_tokens"]


def reply_with_length(model, output_tokens):
    """Have the stub bill 4 bytes of a request as a token, and write `output_tokens` if its limit allows."""

    def reply(request):
        output_count = min(output_tokens, get_output_limit(request))
        usage = {"prompt_tokens": len(json.dumps(request.body)) // 4, "completion_tokens": output_count}
        return create_completion(
            finish_reason="stop" if output_count == output_tokens else "length", usage=usage
        )

    model.intercept = reply


def get_spend(unit):
    return permission_summary.get_spend_today(OPERATOR, "watch").get(unit, 0)


def get_request_text(model):
    """Return the latest request's messages, without what differs between any two requests."""
    return re.sub(r"outside-content-\w+|\d\d:\d\d", "", json.dumps(model.requests[-1].body["messages"]))
