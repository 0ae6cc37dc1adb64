"""Turning an image file into RGB pixels, and what one decoding tells about it."""

import hashlib
import io
from contextlib import nullcontext
from threading import Lock
from typing import NamedTuple

from PIL import Image, ImageOps
from PIL.JpegImagePlugin import JpegImageFile
from pillow_heif import register_heif_opener

from harness.data.cropping import is_sliver
from harness.data.levels import Levels, Span, in_8_bits, span_of

_MOST_PIXELS = 400_000_000
# A JPEG over this size is decoded at a half, a quarter or an eighth, which leaves at least this short side.
_REDUCED_OVER, _REDUCED_SIDE = 90_000_000, 1024
# Images over this size are checked one at a time, however many threads there are.
_CHECKED_ALONE_OVER, _one_at_a_time = 25_000_000, Lock()

register_heif_opener()
# Pillow's own limit would refuse a phone's photo of 200 megapixels, and cannot be set for one call.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, _MOST_PIXELS)


class Traits(NamedTuple):
    """`look` is equal for images with the same pixels. `contrast` is the widest range of values in a channel."""

    look: str
    contrast: float
    span: Span | None
    is_transparent: bool
    is_sliver: bool
    is_reduced: bool


def opened(content: bytes) -> Image.Image:
    """Only the header is read yet."""
    image = Image.open(io.BytesIO(content))
    if image.width * image.height > _MOST_PIXELS:
        raise Image.DecompressionBombError
    if image.width * image.height > _REDUCED_OVER and isinstance(image, JpegImageFile):
        image.draft(None, (_REDUCED_SIDE, _REDUCED_SIDE))
    return image


def in_rgb(image: Image.Image, upright: bool, on_grey: bool = False, levels: Levels | None = None) -> Image.Image:
    """`upright` shows the image as a viewer would: turned by its EXIF, and with its transparent parts `on_grey`."""
    if upright:
        image = ImageOps.exif_transpose(image)
    image = in_8_bits(image, levels or {})
    if (upright or on_grey) and is_transparent(image):
        image = Image.alpha_composite(Image.new("RGBA", image.size, "grey"), image.convert("RGBA"))
    return (image.convert("RGBA") if image.mode == "P" else image).convert("RGB")


def is_transparent(image: Image.Image) -> bool:
    return image.has_transparency_data and image.convert("RGBA").getchannel("A").getextrema()[0] != 255


def traits_of_file(content: bytes) -> Traits:
    image = opened(content)
    is_reduced = isinstance(image, JpegImageFile) and image.size != Image.open(io.BytesIO(content)).size
    with _one_at_a_time if image.width * image.height > _CHECKED_ALONE_OVER else nullcontext():
        return traits_of(ImageOps.exif_transpose(image))._replace(is_reduced=is_reduced)


def traits_of(image: Image.Image) -> Traits:
    span = span_of(image)
    shown = image if span else in_rgb(image, upright=False, on_grey=True)
    ranges = [span[1:]] if span else shown.getextrema()
    look = hashlib.sha256(shown.tobytes() + repr(shown.size).encode()).hexdigest()[:16]
    contrast = max(greatest - least for least, greatest in ranges)  # type: ignore[misc]
    return Traits(look, contrast, span, not span and is_transparent(image), is_sliver(*image.size), False)


def why_unreadable(error: Exception) -> str:
    if isinstance(error, Image.UnidentifiedImageError):
        return "it is in no format that Pillow knows"
    if isinstance(error, Image.DecompressionBombError):
        return f"it has over {_MOST_PIXELS // 10**6} megapixels, and must be scaled down or cut into tiles"
    return str(getattr(error, "strerror", None) or error)
