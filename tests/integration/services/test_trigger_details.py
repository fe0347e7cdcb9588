from bot0_dagster.services.trigger_details import list_option_values
from tests.support.deployment import COUNTER
from tests.support.in_process import deploy_pushed, store_trigger


def get_options(trigger):
    return {option.label: option for option in list_option_values(trigger)}


def test_an_option_is_shown_as_it_is_typed(deployment):
    options = get_options(store_trigger(rate_count=2, rate_seconds=3600, auto_resume=True))
    assert options["rate-limit"].text == "2/1h"
    assert options["auto-resume"].text == "yes"


def test_an_option_at_its_default_is_omitted(deployment):
    assert "concurrency" not in get_options(store_trigger())


def test_a_script_is_shown_by_name_with_its_content(deployment):
    option = get_options(store_trigger())["script"]
    assert option.text == "watch.py"
    assert option.file_content == COUNTER


def test_get_shows_the_options_of_the_source(deployment):
    deploy_pushed(type="watch", watch_paths=["source"], watch_include=["*.csv"])
    assert "*.csv" in deployment.run_command("get", "watch")


def test_list_shows_the_kind_and_primary_option_of_each_source(deployment):
    deploy_pushed("files", type="watch", watch_paths=["source"])
    deploy_pushed("hook", type="webhook", webhook_scheme="token")
    _, files, hook = deployment.run_command("list").splitlines()
    assert files.split()[:3] == ["files", "active", "watch"]
    assert hook.split()[:4] == ["hook", "active", "token", "webhook"]
