"""The tasks that the kinds of source contribute to maintenance."""

from bot0_dagster.runtime.maintenance import event_sources
from bot0_dagster.sources import registry


def test_source_that_fails_to_create_its_tasks_removes_only_those(monkeypatch, caplog):
    task_count = len(event_sources.build_tasks())
    monkeypatch.setattr(registry.get_source_class("watch"), "create_tasks", lambda: 1 / 0)
    assert len(event_sources.build_tasks()) == task_count - 1
    assert "Cannot create the tasks of the source watch" in caplog.text
