"""Text that tries to forge lines and to control a terminal, and the assertion that it cannot."""

import unicodedata

from tests.support.in_process import build_script

MARKER = "FORGED"
HOSTILE = f"a\n{MARKER}\r{MARKER}\u2028{MARKER}\x85{MARKER}\x1b[2J\x1b]0;title\x07\x9b2J\u202e"
_HOSTILE_RESULT = {"fired": True, "events": [{"type": HOSTILE, "payload": HOSTILE}], "warnings": [HOSTILE]}
HOSTILE_SCRIPT = f"import sys; print({HOSTILE!r}, file=sys.stderr); {build_script(_HOSTILE_RESULT)}"


def find_control_characters(output):
    return {char for char in output if unicodedata.category(char) in ("Cc", "Cs", "Zl", "Zp")} - {"\n", "\t"}


def assert_is_escaped(output):
    assert MARKER in output
    assert [line for line in output.splitlines() if line.lstrip().startswith(MARKER)] == []
    assert find_control_characters(output) == set()
    assert "\u202e" not in output
