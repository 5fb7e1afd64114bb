"""One image file, as 8-bit RGB the right way up."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from monosem.errors import UserError

FORMATS = ("BMP", "JPEG", "PNG", "TIFF", "WEBP")
SUFFIXES = (".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
MEGAPIXELS, MEGABYTES = 64, 200


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    too_large = UserError(
        f"{path} is too large: the limits are {MEGAPIXELS} megapixels and {MEGABYTES} MB. "
        "Shrink it, or move it out of the folder."
    )
    try:
        if path.stat().st_size > MEGABYTES * 10**6:
            raise too_large
        # Pillow warns of odd metadata, and of sizes that are refused here.
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=FORMATS) as image:
            if image.width * image.height > MEGAPIXELS * 10**6:
                raise too_large
            if image.mode in ("I", "F"):
                raise UserError(
                    f"{path} has signed or 32-bit pixels, whose range is unknown. "
                    "Save it with 8 or 16 unsigned bits."
                )
            yield image
    except Image.DecompressionBombError:
        raise too_large from None
    except (OSError, ValueError, SyntaxError) as error:  # Pillow's word for a malformed PNG
        raise UserError(
            f"{path} is not a readable image ({error}). Replace it, or move it out of the folder."
        ) from None


def check_image(path: Path) -> None:
    """Refuse a file that is broken or too large."""
    with _opened(path) as image:
        image.draft(None, (1, 1))  # a JPEG decodes several times faster at an eighth of its size
        image.load()


def read_image(path: Path) -> Image.Image:
    """The picture as a viewer shows it. Transparent parts are white."""
    with _opened(path) as stored:
        image = ImageOps.exif_transpose(stored)
        if image.mode.startswith("I;16"):  # `convert` would clip at 255
            image = Image.fromarray((np.asarray(image) / 257).round().astype(np.uint8))
        if image.has_transparency_data:
            white = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(white, image.convert("RGBA"))
        return image.convert("RGB")
