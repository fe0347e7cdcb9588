"""Only `orchestration.compat` names Dagster's private modules. import-linter sees only top-level packages."""

import re
from pathlib import Path

import bot0_dagster

PRIVATE_MODULE = re.compile(r"\bdagster(_\w+)?\._|^from (dagster_\w+|dagster\.\w+)", re.MULTILINE)


def test_only_compat_names_a_private_module():
    package = Path(bot0_dagster.__file__).parent
    paths = [path for path in package.rglob("*.py") if PRIVATE_MODULE.search(path.read_text())]
    assert {path.parent for path in paths} == {package / "orchestration" / "compat"}
