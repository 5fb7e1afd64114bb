"""Settings of the image chapters."""

from monosem.settings import Section


class ImageSettings(Section):
    """The image classifier, its SAEs, the gate and the metrics."""
