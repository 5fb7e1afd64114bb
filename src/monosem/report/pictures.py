"""Images with their maps and boxed patches, and whom they are credited to."""

import base64
import io
from collections.abc import Iterable, Mapping, Sequence
from html import escape

import numpy as np
from jaxtyping import Float
from PIL import Image
from torch import Tensor

from monosem.report.figures import DIVERGING
from monosem.report.page import Html, captioned

RED, BLUE, YELLOW = "#e00000", "#0050ff", "#ffe000"
Picture = Float[Tensor, "3 size size"]


def shaded(pixels: Picture, attribution: Float[Tensor, " patches"]) -> Picture:
    """The picture in pale grey under a map, whose strongest 2% of patches get the full colour."""
    side = round(len(attribution) ** 0.5)
    limit = float(attribution.abs().quantile(0.98)) or 1.0
    colours = DIVERGING(0.5 + 0.5 * (attribution / limit).clamp(-1, 1).view(side, side).numpy())
    wide = np.ones((pixels.shape[-1] // side,) * 2)
    tint = pixels.new_tensor(np.kron(colours[..., :3].transpose(2, 0, 1), wide))
    return tint * (0.45 + 0.55 * pixels.mean(0))


def tile(
    pixels: Picture, label: str, side: int = 1, boxed: Iterable[int] = (), colour: str = RED
) -> str:
    """One picture, `side` patches wide, with a box around some of them."""
    stored = io.BytesIO()
    array = (pixels * 255).round().byte().permute(1, 2, 0).cpu().numpy()
    Image.fromarray(array).save(stored, "JPEG", quality=88, subsampling=0)
    source = f"data:image/jpeg;base64,{base64.b64encode(stored.getvalue()).decode()}"
    boxes = "".join(
        f'<rect x="{patch % side}" y="{patch // side}" width="1" height="1" fill="none" '
        f'stroke="{colour}" stroke-width="{side / 70:.3f}"/>'
        for patch in boxed
    )
    return (
        f'<svg role="img" aria-label="{escape(label)}" viewBox="0 0 {side} {side}" width="100%">'
        f'<image href="{source}" width="{side}" height="{side}"/>{boxes}</svg>'
        f"<div>{escape(label)}</div>"
    )


def gallery(rows: Mapping[str, Sequence[str]], caption: str, credits: Iterable[str]) -> Html:
    """Rows of tiles, each under its heading."""
    columns = max(4, *map(len, rows.values()))
    cells = "".join(
        f"<b>{escape(heading)}</b>" + "".join(f"<div>{markup}</div>" for markup in tiles)
        for heading, tiles in rows.items()
    )
    if authors := "; ".join(dict.fromkeys(filter(None, credits))):
        cells += f"<small>Photographs, resized and marked: {escape(authors)}.</small>"
    style = f"grid-template-columns: repeat({columns}, minmax(0, 1fr))"
    return captioned(f'<div class="ms-gallery" style="{style}">{cells}</div>', caption)
