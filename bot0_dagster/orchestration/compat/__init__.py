"""Every use of Dagster's private API: its underscored modules and attributes, and its undocumented methods.

Each module declares what it assumes through `checks.py`, so importing it fails if Dagster has changed.
"""
