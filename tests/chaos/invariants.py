"""The delivery invariants, checked against the database and the model's request log."""

import re
from collections import Counter

_ITEMS = """
    SELECT t.name, coalesce(payload->>'n', substring(payload->>'path' FROM '\\d+$'))::int AS n, e.status,
           (SELECT count(*) FROM ctx0_sessions WHERE event_id = e.id AND status = 'completed') AS answers
    FROM ctx0_trigger_events e JOIN ctx0_triggers t ON t.id = e.trigger_id WHERE e.type <> 'manual'
"""
_SHARED = """
    SELECT DISTINCT a.event_id FROM ctx0_sessions a JOIN ctx0_sessions b USING (event_id)
    WHERE a.attempt < b.attempt AND b.started_at < coalesce(a.finished_at, 'infinity')
"""
# A single statement, so that it reads one snapshot.
_AHEAD = """
    SELECT name FROM ctx0_triggers t
    WHERE greatest((state->>'seen')::int, (SELECT count(*) FROM ctx0_watched_files WHERE trigger_id = t.id))
        > (SELECT count(*) FROM ctx0_trigger_events WHERE trigger_id = t.id AND type <> 'manual')
"""


def count_checkpoints_ahead(deployment):
    return len(deployment.run_sql(_AHEAD))


def list_leased_items(deployment, pid):
    return {
        (row["name"], row["n"])
        for row in deployment.run_sql(f"{_ITEMS} AND starts_with(e.holder, %s)", f"{pid} ")
    }


def count_overlaps(model, frozen):
    """Return how often the model got a request for an item while another for it was in flight.

    A resumed worker may send the request that it was about to, before it can learn that its lease is lost.
    So the items that were `frozen` are left to the check of the records.
    """
    requested_at, total = {}, 0
    for request in sorted((one for one in model.requests if one.body), key=lambda one: one.at):
        text = " ".join(message["content"] for message in request.body["messages"])
        if number := re.search(r'"n": (\d+)|source/(\d+)', text):
            item = re.search(r"(poll|hook|files)-\d", text)[0], int(number[1] or number[2])
            total += item not in frozen and request.at - requested_at.get(item, 0) < model.delay
            requested_at[item] = request.at
    return total


def check_invariants(deployment, workload, frozen):
    """Return the violation counts, which must all be 0, and other statistics."""
    rows, expected = deployment.run_sql(_ITEMS), workload.expected
    stored = Counter((row["name"], row["n"]) for row in rows)
    faults = {
        "lost": sum((name, n) not in stored for name, numbers in expected.items() for n in numbers),
        "stored twice": sum(times > 1 for times in stored.values()),
        "not completed": sum(row["status"] != "completed" for row in rows),
        "completed twice": sum(row["answers"] > 1 for row in rows),
        "held by two attempts": len(deployment.run_sql(_SHARED)) + count_overlaps(workload.model, frozen),
        "triggers with no event": len(expected.keys() - {row["name"] for row in rows}),
        "checkpoints ahead": count_checkpoints_ahead(deployment),
        "held for no reason": len(deployment.run_sql("SELECT id FROM ctx0_sessions WHERE status = 'held'")),
    }
    # Each watch was run once by hand, to load its file.
    repeats = len(workload.model.requests) - len(workload.hosts) - len(rows)
    return faults, {"events": len(rows), "repeated responses": repeats}
