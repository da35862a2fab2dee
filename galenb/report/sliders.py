"""A picture that a reader moves with sliders, in JupyterLab."""

from collections.abc import Callable
from io import BytesIO

from IPython.display import display
from ipywidgets import HBox, Image, ValueWidget, VBox
from matplotlib.figure import Figure

from galenb.experiments.progress import WIDGET_VIEW

WITHOUT_A_KERNEL = "Run this cell in JupyterLab to move the picture above with sliders."


def movable(draw: Callable[..., Figure], **sliders: ValueWidget) -> None:
    """Show `draw(**values)` under its sliders, and draw it again whenever one is moved.

    A widget needs a running kernel. The book and GitHub have none, and show a sentence in its place.
    """
    picture = Image(format="png")

    def redraw(_: object = None) -> None:
        file = BytesIO()
        figure = draw(**{name: slider.value for name, slider in sliders.items()})
        figure.savefig(file, format="png")
        picture.value = file.getvalue()

    for slider in sliders.values():
        slider.continuous_update = False  # draw once the slider is let go
        slider.observe(redraw, "value")
    redraw()

    box = VBox([HBox(list(sliders.values()), layout={"flex_flow": "row wrap"}), picture])
    sentence = {"text/plain": WITHOUT_A_KERNEL, "text/html": f"<p>{WITHOUT_A_KERNEL}</p>"}
    display({WIDGET_VIEW: box.get_view_spec(), **sentence}, raw=True)
