"""Emits an event when an image changes, or the text beside a label in it does."""

import base64
import io
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image, ImageChops, ImageDraw, ImageFilter, ImageGrab, ImageOps

from bot0_dagster.common import limits
from bot0_dagster.common.exact_json import Json
from bot0_dagster.sources.polling.browser import browser_client
from bot0_dagster.sources.polling.browser.render_request import Capture
from bot0_dagster.sources.polling.poll_context import PollContext
from bot0_dagster.sources.polling.poll_failures import SourceError, SourceUnavailableError
from bot0_dagster.sources.polling.shared.http_client import HttpClient
from bot0_dagster.sources.polling.shared.options import is_web_url
from bot0_dagster.sources.polling.shared.text_changes import Observation, compare_with_baseline
from bot0_dagster.sources.polling.visual.boxes import parse_box

if TYPE_CHECKING:
    from bot0_dagster.sources.polling.visual.options import VisualSource

_FORMATS = ["PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF"]
_MAX_STORED_SIZE = 2560, 4000
_MAX_PNG_BYTES = limits.MB
_WHITE = 255, 255, 255
# Out of 255, in any channel, after a blur. A smaller difference is noise from compression or antialiasing.
_NOISE_LEVEL = 24
# The default threshold, which is about one small digit.
_MIN_CHANGED_PIXELS = 30


def detect_changes(source: VisualSource, context: PollContext) -> Json:
    state, image = context.state, _apply_masks_and_region(source, _capture_image(source, context))
    image_url = _encode_image(image)
    images = ({"before": state["image"]} if "image" in state else {}) | {"after": image_url}
    if source.label:
        return _compare_label(source, context, image, images)
    if "image" not in state:
        context.log_message(f"It sees {image.width} by {image.height} pixels.")
        return {"image": image_url}
    changed = _build_difference_mask(_decode_image(state["image"]), _decode_image(image_url))
    pixel_count, box = changed.histogram()[255], changed.getbbox()
    percent = 100 * pixel_count / (changed.width * changed.height)
    is_minor = pixel_count < _MIN_CHANGED_PIXELS if source.threshold is None else percent <= source.threshold
    if not box or is_minor:
        # The baseline is kept, so that a slow drift accumulates.
        return state
    region = dict(zip(("left", "top", "right", "bottom"), box, strict=True))
    payload = {"source": source.target, "changed_percent": round(percent, 3), "changed_region": region}
    context.emit_event("changed", payload, images=images, skip_filters=True)
    return {"image": image_url}


def _compare_label(
    source: VisualSource, context: PollContext, image: Image.Image, images: dict[str, str]
) -> Json:
    from bot0_dagster.sources.polling.visual import ocr

    text = ocr.read_label_value(image, source.label, source.timeout_seconds)
    payload = {"source": source.target, "label": source.label}
    new_state = compare_with_baseline(source, context, Observation(text=text, payload=payload, images=images))
    is_unchanged = "before" in images and new_state | {"image": images["before"]} == context.state
    return context.state if is_unchanged else new_state | {"image": images["after"]}


def _capture_image(source: VisualSource, context: PollContext) -> Image.Image:
    """Return an RGB image, in which transparency is white."""
    try:
        image = ImageGrab.grab() if source.is_screen else _load_image(source, context)
        overlay = image.convert("RGBA")
    except (OSError, Image.DecompressionBombError) as error:
        raise SourceError(f"Cannot capture an image of {source.target}: {error}") from None
    opaque = Image.new("RGB", image.size, _WHITE)
    opaque.paste(overlay, mask=overlay)
    if source.is_screen and not opaque.getbbox():
        raise SourceUnavailableError("The screen is all black.")
    is_whole_page = source.uses_browser and not source.selector
    if is_whole_page and opaque.getcolors(1) == [(opaque.width * opaque.height, _WHITE)]:
        raise SourceUnavailableError("The page is blank.")
    return opaque


def _load_image(source: VisualSource, context: PollContext) -> Image.Image:
    file: Path | io.BytesIO
    if source.uses_browser:
        capture = Capture(selector=source.selector, is_screenshot=True, mask_selectors=source.mask_selectors)
        file = io.BytesIO(browser_client.render_page(source, capture, context.browser_socket))
    elif is_web_url(source.target):
        file = io.BytesIO(HttpClient(source.target, source.headers, "image/*").fetch_url().body)
    else:
        file = Path(source.target).expanduser()
    return ImageOps.exif_transpose(Image.open(file, formats=_FORMATS))


def _apply_masks_and_region(source: VisualSource, image: Image.Image) -> Image.Image:
    for left, top, right, bottom in filter(None, map(parse_box, source.masks)):
        ImageDraw.Draw(image).rectangle((left, top, max(right - 1, left), max(bottom - 1, top)), "grey")
    if not (region := parse_box(source.region)):
        return image
    left, top, right, bottom = region
    right, bottom = min(right, image.width), min(bottom, image.height)
    if left >= right or top >= bottom:
        raise SourceError(f"The region is outside the image, which is {image.width} by {image.height}.")
    return image.crop((left, top, right, bottom))


def _encode_image(image: Image.Image) -> str:
    """Return a data URL. An image that is too large as a PNG becomes a JPEG."""
    thumbnail = image.copy()
    thumbnail.thumbnail(_MAX_STORED_SIZE)
    thumbnail.save(data := io.BytesIO(), image_format := "png")
    if data.tell() > _MAX_PNG_BYTES:
        thumbnail.save(data := io.BytesIO(), image_format := "jpeg", quality=80)
    return f"data:image/{image_format};base64,{base64.b64encode(data.getvalue()).decode()}"


def _decode_image(data_url: str) -> Image.Image:
    return Image.open(io.BytesIO(base64.b64decode(data_url.partition(",")[2])))


def _build_difference_mask(before: Image.Image, after: Image.Image) -> Image.Image:
    """Return an image in which each visibly changed pixel is 255, and each other one is 0."""
    bounds = 0, 0, max(before.width, after.width), max(before.height, after.height)
    blurred = (image.crop(bounds).filter(ImageFilter.GaussianBlur(1)) for image in (before, after))
    max_difference = reduce(ImageChops.lighter, ImageChops.difference(*blurred).split())
    return max_difference.point(lambda level: 255 * (level > _NOISE_LEVEL))
