import pytest

from bot0_dagster.errors import Bot0Error
from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.services import approvals, triggers
from tests.support.deployment import COUNTER, NEVER
from tests.support.in_process import store_trigger
from tests.support.trigger_tool import call_action


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"detection_scrpt_path": "count.py"}, "Did you mean detection_script_path?"),
        ({"trigger_config": {"detection_script_path": "count.py"}}, "needs a detector"),
        ({"detector": {"kind": "feed", "url": "http://a", "script": "x"}}, "has no option script"),
        ({"detection_script_path": "count.py", "selector": "p"}, "belongs inside detector"),
        ({"detection_script_path": "count.py", "trigger_slug": "X"}, "composio_slug is for native"),
        (
            {"detection_script_path": "count.py", "confirm": True},
            "takes no confirm. Did you mean confirm_tools?",
        ),
        ({"detection_script_path": ["count.py"]}, "must be of type string"),
        ({"detection_script_path": "count.py", "paths": 7}, "Bad paths"),
        ({"detection_script_path": ".env"}, "is private"),
        ({"type": "manual", "agent_file": {"path": "a"}}, "takes no agent_file"),
    ],
)
def test_a_misspelled_or_misplaced_field_is_an_error(deployment, arguments, cause):
    deployment.write_file("count.py", COUNTER)
    with pytest.raises(Bot0Error, match=cause):
        call_action("deploy", name="a", cron_expression=NEVER, notify=True, **arguments)
    assert triggers.list_triggers(OPERATOR) == []
    assert approvals.list_approvals(OPERATOR) == []


def test_an_edit_keeps_the_other_fields(deployment):
    before = store_trigger(inputs={"file": "items"}, description="Kept", concurrency=3).to_fields()
    call_action("edit", trigger="watch", cron_expression="@hourly")
    assert triggers.find_trigger(OPERATOR, "watch").to_fields() == before | {"cron_expression": "@hourly"}


def test_a_watch_has_no_dry_run(deployment):
    with pytest.raises(Bot0Error, match="Only a detector or a script has a dry run"):
        call_action("dry_run", type="watch", watch_paths=["source"])
