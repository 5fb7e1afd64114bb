"""The line under each page's title, which says what the page was made from."""

from html import escape

from monosem.cohorts.disclosure import HIDDEN, STEP
from monosem.run.manifest import IMAGE_FILES, Manifest, Receipt
from monosem.run.settings import flatten, load_settings

ROUNDING = (
    f" Counts under {HIDDEN + 1} are hidden, the others are rounded to {STEP}, and shares such as "
    "accuracy are rounded to match."
)


def changed_settings(manifest: Manifest) -> list[str]:
    """The keys whose values are not the scale's."""
    usual = flatten(load_settings(manifest.scale).model_dump(mode="json"))
    return [key for key, value in flatten(manifest.settings).items() if value != usual[key]]


def banner(manifest: Manifest, restricted: bool, receipt: Receipt | None = None) -> str:
    """A chapter that has run names only the data that it read. Other pages name the cohort."""
    changed = changed_settings(manifest)
    scale = f"<b>{manifest.scale}</b>"
    scale += f", with changes to {escape(', '.join(changed))}." if changed else "."
    of_cohort = not receipt or "cohort" in receipt.settings
    if of_cohort or (receipt and any(not file.startswith(IMAGE_FILES) for file in receipt.reads)):
        text = f"Cohort <b>{escape(manifest.cohort_name)}</b>, scale {scale}"
        if manifest.cohort == "simulated":
            text += (
                " <b>The people are simulated:</b> nothing here is a finding about real patients."
            )
        if restricted:
            text += " The data is restricted: this book shows no person."
            text += ROUNDING
    elif receipt and "image_source" in receipt.settings:
        source = "a folder of your own" if manifest.images else "the sample photographs"
        text = f"Images: <b>{source}</b>, scale {scale} This page uses no clinical record."
    else:
        text = f"Scale {scale} This page uses no clinical record."
    if manifest.withholds(receipt):
        text += " The images are restricted: this book shows none of them."
        text += ROUNDING * (ROUNDING not in text)
    if manifest.scale == "smoke":
        text += " This scale only checks that the code runs."
    return f'<p class="run-banner tex2jax_ignore mathjax_ignore">{text}</p>'
