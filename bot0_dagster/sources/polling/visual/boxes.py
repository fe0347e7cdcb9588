"""The `X,Y,W,H` form of a rectangle in an image."""

import re

BOX_PATTERN = r"\d{1,5}(, ?\d{1,5}){3}"


def parse_box(text: str) -> tuple[int, int, int, int] | None:
    """Return the left, top, right and bottom of the box, or None if `text` has another form."""
    if not re.fullmatch(BOX_PATTERN, text):
        return None
    x, y, width, height = map(int, text.split(","))
    return x, y, x + width, y + height
