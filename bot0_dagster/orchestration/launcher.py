"""The run launcher, under the import path that dagster.yaml and users' copies of it name."""

from bot0_dagster.orchestration.compat.launcher import WarmLauncher

__all__ = ["WarmLauncher"]
