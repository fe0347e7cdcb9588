"""The title of a supervised process."""

import sys

from bot0_dagster.runtime import process_spawner


def test_setproctitle_is_not_imported_on_macos(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.delitem(sys.modules, "setproctitle", raising=False)
    process_spawner.set_process_title("bot0: test")
    assert "setproctitle" not in [*sys.modules, *process_spawner.PRELOADED_MODULES]
