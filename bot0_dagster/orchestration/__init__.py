"""The sensors, jobs and assets. Only `compat` uses any part of Dagster other than its public API."""
