"""The maintenance process: a daemon's periodic work, other than sensor ticks and runs.

Each module that `process.py` lists has a `build_tasks` function. To add a task, add it to one of them.
"""
