"""The storage class, under the import path that dagster.yaml and users' copies of it name."""

from bot0_dagster.orchestration.compat.storage import Storage

__all__ = ["Storage"]
