"""Finds a label in an image with Tesseract, and reads the text to its right, or else below it."""

import difflib
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

import pytesseract
from PIL import Image, ImageOps, ImageStat

from bot0_dagster.common.text import truncate_end
from bot0_dagster.errors import Bot0Error
from bot0_dagster.sources.polling.poll_failures import SourceError

# Tesseract expects print resolution, so an image is scaled up within these limits.
_MAX_SCALE, _MAX_PIXELS = 3, 6_000_000
_MIN_SIMILARITY = 0.85
# Sparse text, with a local threshold, since panels differ in shade.
_TESSERACT_OPTIONS = "--psm 11 -c thresholding_method=2"


@dataclass(frozen=True)
class _Word:
    text: str
    left: int
    top: int
    right: int
    bottom: int

    @property
    def height(self) -> int:
        return self.bottom - self.top

    def is_on_same_line(self, other: _Word) -> bool:
        return min(self.bottom, other.bottom) - max(self.top, other.top) > min(self.height, other.height) / 2


def read_label_value(image: Image.Image, label: str, timeout_seconds: float) -> str:
    words = _recognize_words(image, timeout_seconds)
    similarity, label_words = max(_score_phrases(words, label), key=lambda pair: pair[0], default=(0, []))
    if similarity < _MIN_SIMILARITY:
        excerpt = truncate_end(" ".join(word.text for word in words), 200)
        raise SourceError(f"The label {label} is not in the image, which reads: {excerpt}")
    if not (first_word := _find_value_start(words, label_words)):
        raise SourceError(f"There is no text beside the label {label}.")
    return " ".join(word.text for word in _extend_phrase(words, first_word))


def _find_value_start(words: list[_Word], label_words: list[_Word]) -> _Word | None:
    last = label_words[-1]
    margin = 2 * last.height
    left, right = label_words[0].left - margin, last.right + margin
    words_to_right = (word for word in words if word.left >= last.right and word.is_on_same_line(last))
    words_below = (
        word for word in words if word.top >= last.bottom and word.right > left and word.left < right
    )
    to_right = min(words_to_right, key=lambda word: word.left, default=None)
    below = min(words_below, key=lambda word: (word.top // last.height, word.left), default=None)
    # In a row of cards, the next label is to the right and the number is below.
    is_next_label = to_right and to_right.left > right and not _has_digit(_extend_phrase(words, to_right))
    return below if is_next_label and below and _has_digit([below]) else to_right or below


def _recognize_words(image: Image.Image, timeout_seconds: float) -> list[_Word]:
    grayscale = image.convert("L")
    grayscale = ImageOps.invert(grayscale) if ImageStat.Stat(grayscale).median[0] < 128 else grayscale
    scale = min(_MAX_SCALE, math.sqrt(_MAX_PIXELS / (grayscale.width * grayscale.height)))
    scaled = ImageOps.scale(grayscale, scale, Image.Resampling.LANCZOS)
    try:
        data = pytesseract.image_to_data(
            scaled, config=_TESSERACT_OPTIONS, output_type="dict", timeout=0.8 * timeout_seconds
        )
    except pytesseract.TesseractNotFoundError:
        hint = "`apt install tesseract-ocr` or `brew install tesseract`"
        raise Bot0Error(f"A label needs Tesseract. Run {hint}.") from None
    rows = zip(*(data[name] for name in ("text", "left", "top", "width", "height")), strict=True)
    return [
        _Word(str(text), left, top, left + width, top + height)
        for text, left, top, width, height in rows
        if re.search(r"[\w$€£%]", str(text))
    ]


def _score_phrases(words: list[_Word], label: str) -> Iterator[tuple[float, list[_Word]]]:
    """Yield each run of words that could be `label`, with its similarity to it."""
    expected = _normalize_text(label)
    for first_word in words:
        phrase = _extend_phrase(words, first_word)
        for length in range(1, min(len(label.split()) + 1, len(phrase)) + 1):
            actual = _normalize_text("".join(word.text for word in phrase[:length]))
            # A misread letter is tolerated, but "Disk 1" must not match "Disk 2".
            if re.findall(r"\d+", actual) == re.findall(r"\d+", expected):
                yield difflib.SequenceMatcher(None, expected, actual).ratio(), phrase[:length]


def _extend_phrase(words: list[_Word], first_word: _Word) -> list[_Word]:
    """Return `first_word` and the words that follow it with no more than a space between them."""
    phrase = [first_word]
    for word in sorted(
        (word for word in words if word.is_on_same_line(first_word)), key=lambda word: word.left
    ):
        max_gap = 1.2 * max(first_word.height, word.height)
        if word.left > phrase[-1].left and word.left - phrase[-1].right < max_gap:
            phrase.append(word)
    return phrase


def _has_digit(words: list[_Word]) -> bool:
    return any(character.isdigit() for word in words for character in word.text)


def _normalize_text(text: str) -> str:
    return re.sub(r"\W", "", text).casefold()
