"""The figure that every plot of the package is drawn on."""

import io

import matplotlib.figure


class Figure(matplotlib.figure.Figure):
    """Matplotlib's, which a notebook shows even if pyplot has never been used there."""

    def _repr_png_(self) -> bytes:
        self.savefig(image := io.BytesIO(), format="png", dpi=100)
        return image.getvalue()
