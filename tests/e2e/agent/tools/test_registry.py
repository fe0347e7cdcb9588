from tests.support.agent_runs import SHOP_SERVER


def test_new_permissions_are_shown_and_require_confirmation(deployment):
    deployment.deploy_script("watch", "--prompt", "Go.")
    for option in (["--path", "source"], ["--allow-host", "a.example"], ["--permission-mode", "ASK"]):
        assert "add --yes" in deployment.get_error("edit", "watch", *option)
        deployment.run_command("edit", "watch", *option, "--yes")
    stdout = deployment.run_command(
        "edit", "watch", "--budget", "$1.50", "--rate-limit", "3/15m", "--allow-host", "", "-y"
    )
    for fact in ("$1.50 a day ($20.00 for all", str(deployment.source), "ask: every tool call", "3 in 15m"):
        assert fact in stdout
    assert deployment.get_trigger("watch")["allow_hosts"] == []


def test_a_pattern_that_matches_no_tool_is_reported(deployment, agent):
    agent(mcp_servers=SHOP_SERVER, auto_approve=["shop_*", "shp_*"])
    [alert] = deployment.run_sql("SELECT body FROM ctx0_notifications")
    assert alert["body"].startswith("The pattern 'shp_*' of confirm or auto_approve matches no tool.")
    assert deployment.run_json("test", "watch")["warnings"] == [alert["body"]]
    warnings = deployment.deploy_script("other", "--prompt", "Go.", "--confirm", "file_wirte")["warnings"]
    assert "'file_wirte' of confirm or auto_approve matches no tool" in str(warnings)


def test_the_summary_lists_each_write_that_needs_no_approval(deployment):
    secret = "TOKEN GET,POST,PATCH https://api.example/issues"
    options = ["--prompt", "Go.", "--http-secret", secret, "--auto-approve", "file_delete"]
    unasked = deployment.deploy_script("watch", *options)["powers"]["unasked"]
    assert "POST, PATCH to https://api.example/issues with TOKEN" in unasked
    assert "file_delete, bash in its paths" in unasked
    assert "add --yes" in deployment.get_error("edit", "watch", "--confirm", "POST")
    unasked = deployment.run_json("edit", "watch", "--confirm", "POST", "--confirm", "bash", "--yes")[
        "powers"
    ]["unasked"]
    assert unasked.startswith("PATCH to https://api.example/issues with TOKEN")
    assert "bash" not in unasked
