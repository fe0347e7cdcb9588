# Dagster's settings, for both `bot0 up` and `dagster dev`. The database comes from bot0's own settings.
storage:
  custom:
    module: bot0_dagster.orchestration.storage
    class: Storage

run_launcher:
  module: bot0_dagster.orchestration.launcher
  class: WarmLauncher

# The claim limits concurrency, so runs need no queue.
run_coordinator:
  module: dagster.core.run_coordinator
  class: DefaultRunCoordinator

run_monitoring:
  enabled: true
  poll_interval_seconds: 15

# bot0 stores each attempt's output itself.
compute_logs:
  module: dagster.core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager

# bot0 deletes old ticks in batches. Dagster would look for them after every tick.
retention:
  sensor:
    purge_after_days: -1

# More than the ticks that can wait for their polls, so that the inbox never queues. Threads start on demand.
sensors:
  use_threads: true
  num_workers: 1024

auto_materialize:
  enabled: false

freshness:
  enabled: false

telemetry:
  enabled: false

nux:
  enabled: false
