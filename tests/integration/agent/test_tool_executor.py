import pytest

from tests.support.agent_runs import list_approval_requests


@pytest.mark.parametrize("name", ["file_glob", "GMAIL_FETCH_EMAILS"])
@pytest.mark.parametrize("arguments", ["[1]", '"text"', "null", '{"to": "a",}', '{"to": '])
def test_arguments_that_are_not_an_object_are_rejected(deployment, agent, model, composio, name, arguments):
    deployment.write_env(**composio.settings, **model.settings)
    [result] = agent({"name": name, "arguments": arguments}, toolkit="gmail")
    assert result.count("Fix these and call again. arguments: ") == 1
    assert deployment.list_statuses("watch") == ["completed"]
    assert composio.executed == []


@pytest.mark.parametrize("number", ["NaN", "1e400"])
def test_a_non_finite_number_is_stored_as_text_in_the_approval_request(
    deployment, agent, model, composio, number
):
    deployment.write_env(**composio.settings, **model.settings)
    agent({"name": "GMAIL_SEND_EMAIL", "arguments": f'{{"to": {number}}}'}, toolkit="gmail")
    assert [request["arguments"] for request in list_approval_requests(deployment)] == [
        {"to": str(float(number))}
    ]
