"""One image file, as 8-bit RGB the right way up."""

import math
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image, ImageFile, ImageOps

from monosem.errors import UserError

FORMATS = ("BMP", "JPEG", "PNG", "TIFF", "WEBP")
SUFFIXES = (".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
MEGAPIXELS, MEGABYTES = 64, 200
FULL_RANGE = (0.0, 65535.0)
SAMPLE = 200  # scans that set a folder's window


@contextmanager
def _opened(path: Path) -> Iterator[ImageFile.ImageFile]:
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


def read_image(path: Path, window: Sequence[float] = ()) -> Image.Image:
    """The picture as a viewer shows it. Transparent parts are white.

    Pixels of more than 8 bits go from black to white over `window`, or else over the file's own.
    """
    with _opened(path) as stored:
        deep = _deep_pixels(stored, path)
        image = ImageOps.exif_transpose(stored)
        if deep is not None:  # `convert` would clip at 255
            low, high = window or _window(*_extent(deep))
            shades = np.nan_to_num((deep - low) / (high - low)).clip(0, 1) * 255
            alpha = image.getchannel("A") if image.mode == "RGBA" else None
            image = Image.fromarray(shades.round().astype(np.uint8))
            if alpha:
                image.putalpha(alpha)
        if image.has_transparency_data:
            white = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(white, image.convert("RGBA"))
        return image.convert("RGB")


def is_flat(path: Path) -> bool:
    """Whether an image is made of even areas, as a mask is."""
    grey = np.asarray(read_image(path).convert("L"))
    return bool(np.sum(grey[:, 1:] != grey[:, :-1]) < 0.2 * grey.size)


def shared_window(paths: Iterable[Path]) -> tuple[float, float]:
    """One window for all the scans of more than 8 bits, so that they stay comparable."""

    def extents() -> Iterator[tuple[float, float, Path]]:
        for path in paths:
            if path.suffix.lower() in (".png", ".tif", ".tiff"):
                with _opened(path) as image:
                    if (deep := _deep_pixels(image, path)) is not None:
                        yield *_extent(deep), path

    if not (scans := list(islice(extents(), SAMPLE))):
        return FULL_RANGE
    _, highest, brightest = max(scans, key=lambda scan: scan[1])
    dark = [(high, path) for low, high, path in scans if max(low, 0) < high < highest / 12]
    if len(dark) > len(scans) / 4:
        raise UserError(
            f"The scans are on two scales: {brightest} reaches {highest:g}, and {dark[0][1]} only "
            f"{dark[0][0]:g}, so it would be nearly black. Save all of them on one scale, or name "
            "the values of black and white, as in images.window=[0,4095]."
        )
    return _window(min(low for low, _, _ in scans), highest)


def _deep_pixels(image: ImageFile.ImageFile, path: Path) -> np.ndarray | None:
    """The stored values, upright, if they have more than 8 bits."""
    if image.mode.startswith(("I", "F")):
        return np.asarray(ImageOps.exif_transpose(image), float)
    if ";16" not in str([tile.args for tile in image.tile]) or image.format == "BMP":
        return None
    # Of 16-bit colour, Pillow keeps the high bytes. In the other byte order, it keeps the low ones.
    other = {
        ";16B": ";16L",
        ";16L": ";16B",
        ";16N": ";16B" if sys.byteorder == "little" else ";16L",
    }
    with _opened(path) as again:
        for i, tile in enumerate(again.tile):
            mode, *rest = [tile.args] if isinstance(tile.args, str) else tile.args or ()
            again.tile[i] = tile._replace(args=(mode[:-4] + other[mode[-4:]], *rest))
        high, low = (np.asarray(ImageOps.exif_transpose(i), float) for i in (image, again))
    return (256 * high + low)[..., :3]


def _extent(pixels: np.ndarray) -> tuple[float, float]:
    """Without the outermost values, which may be a marker that was burnt in."""
    finite = pixels[np.isfinite(pixels)]
    low, high = np.quantile(finite, [0.005, 0.995], method="nearest") if finite.size else (0, 0)
    return float(low), float(high if high > low else finite.max(initial=low))


def _window(low: float, high: float) -> tuple[float, float]:
    """The whole range of a bit depth, such as 0 to 4095, if the values fill a third of it."""
    top = 2 ** math.ceil(math.log2(max(high, 1) + 1)) - 1
    if low == high or (low >= 0 and high - low >= top / 3):
        return 0.0, float(top)
    return low, high
