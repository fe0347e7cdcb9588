"""The baseline: the same job on plain Dagster, with one polling sensor and a run for each event."""

import os

import dagster as dg
import psycopg


@dg.op(config_schema={"event_id": int})
def answer(context):
    from pydantic_ai import Agent

    with psycopg.connect(os.environ["STOCK_DATABASE_URL"], autocommit=True) as database:
        event_id = context.op_config["event_id"]
        [payload] = database.execute("SELECT payload FROM events WHERE id = %s", [event_id]).fetchone()
        result = Agent("openai-chat:stub").run_sync(f"Look: {payload}")
        database.execute("UPDATE events SET answer = %s WHERE id = %s", [result.output, event_id])


@dg.job
def respond():
    answer()


@dg.sensor(job=respond, minimum_interval_seconds=1, default_status=dg.DefaultSensorStatus.RUNNING)
def new_events():
    with psycopg.connect(os.environ["STOCK_DATABASE_URL"]) as database:
        waiting = database.execute("SELECT id FROM events WHERE answer IS NULL ORDER BY id").fetchall()
    return [
        dg.RunRequest(str(event_id), {"ops": {"answer": {"config": {"event_id": event_id}}}})
        for [event_id] in waiting
    ]


defs = dg.Definitions(jobs=[respond], sensors=[new_events])
