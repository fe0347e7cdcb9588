def test_an_owner_without_createrole_is_given_the_sql_for_the_role(deployment, new_deployment):
    deployment.run_sql("CREATE ROLE restricted LOGIN PASSWORD 'a-password'")
    deployment.run_sql("CREATE DATABASE restricted OWNER restricted")
    address = deployment.database_url.partition("@")[2].removesuffix("postgres")
    new_deployment.write_env(BOT0_DATABASE_URL=f"postgresql://restricted:a-password@{address}restricted")
    new_deployment.run_command("webhook", "watch", "--scheme", "token", "--notify")
    new_deployment.run_command("users", "add", "guest")
    deployment.run_sql(new_deployment.get_error("--user", "guest", "list").partition("run: ")[2])
    assert new_deployment.run_json("--user", "guest", "list") == []
    assert len(new_deployment.run_json("--user", "local", "list")) == 1
