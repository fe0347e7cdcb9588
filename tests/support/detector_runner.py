"""Runs a detector in the test's own process, and carries its state from one poll to the next."""

import psutil
import pytest

from bot0_dagster.common import exact_json
from bot0_dagster.errors import Bot0Error
from bot0_dagster.sources import registry
from bot0_dagster.sources.polling.engine import output_parser
from bot0_dagster.sources.polling.poll_context import PollContext
from bot0_dagster.sources.polling.poll_failures import build_failure


def build_source(kind, url, **options):
    fields = {"detector": {"url": url} | options, "cron_expression": "* * * * *"}
    return registry.get_source_class(kind).from_fields(fields)


def find_server_processes(module):
    """Return the running children of this process whose command is `python -m PACKAGE.module`."""
    children = [child for child in psutil.Process().children() if child.status() != psutil.STATUS_ZOMBIE]
    return [child for child in children if " ".join(child.cmdline()).endswith(f".{module}")]


class DetectorRunner:
    def __init__(self, kind, url, state=None, **options):
        self.source, self.state = build_source(kind, url, **options), state or {}

    def poll(self, field=None, timeout_seconds=30):
        """Return the payloads of one poll's events, or the `field` of each."""
        context = PollContext(self.source.model_copy(update={"timeout_seconds": timeout_seconds}), self.state)
        output = output_parser.parse_output(context.run_detector().encode(), [])
        self.state, self.warnings = exact_json.loads(output.state.text), output.warnings
        return [event.payload[field] if field else event.payload for event in output.events]

    def get_failure(self):
        """Poll, and return the PollFailure that the poll must end with."""
        with pytest.raises(Bot0Error) as raised:
            self.poll()
        return build_failure(raised.value)

    def seed_state(self):
        self.poll()
        return self
