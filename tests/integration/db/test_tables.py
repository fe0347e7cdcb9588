"""The schema has the columns and indexes of the specification, and row-level security."""

SPEC_COLUMNS = """
    id user_id name description type composio_trigger_id composio_slug composio_config detection_script
    cron_expression cron_timezone schedule_id state toolkit response_prompt response_model permission_mode
    target_daemon_id target_device_id status fire_count poll_count last_fired_at last_polled_at last_error
    last_error_at consecutive_failures error_log improvement_notes source_session_id source_daemon_id
    created_at updated_at synced_at
"""


def test_triggers_table_has_the_specified_columns_and_indexes(deployment):
    columns = deployment.run_sql(
        "SELECT column_name FROM information_schema.columns WHERE table_name = 'ctx0_triggers'"
    )
    assert {column["column_name"] for column in columns} >= {*SPEC_COLUMNS.split()}
    indexes = deployment.run_sql("SELECT indexdef FROM pg_indexes WHERE tablename = 'ctx0_triggers'")
    indexed = {index["indexdef"].partition("btree ")[2] for index in indexes}
    assert indexed >= {"(user_id)", "(user_id, status)", "(target_daemon_id)", "(user_id, name)"}


def test_every_table_has_row_level_security(deployment):
    tables = deployment.run_sql("SELECT tablename, rowsecurity FROM pg_tables WHERE schemaname = 'public'")
    assert "ctx0_schema_version" in {table["tablename"] for table in tables}
    assert [table["tablename"] for table in tables if not table["rowsecurity"]] == []
