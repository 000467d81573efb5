"""Animations as self-contained HTML, which needs no kernel and no network."""

import base64
import io
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from html import escape

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

from helpers.inference.studies import create_progress_bar
from helpers.inference.validation import validate_arguments

# The image shrinks so that it and the controls fit on the screen, below JupyterLab's toolbars.
_IMAGE_STYLE = "max-width: 100%; max-height: max(100vh - 240px, 50vh); object-fit: contain"

# The controls stay hidden until the script has run, since without it they would do nothing.
_CONTROLS = """
<div style="display: none; flex-wrap: wrap; align-items: center; gap: 0.3em 0.8em; margin: 0.5em 0"
     data-lm-suppress-shortcuts="true">
  <button type="button" style="width: 5em; padding: 0.4em 0; font: inherit; color: inherit;
          background: none; border: 1px solid; border-radius: 0.3em">Play</button>
  <input type="range" value="0" aria-label="Frame" style="flex: 1 1 8em; height: 2em">
  <span style="font-variant-numeric: tabular-nums; text-align: left"></span>
</div>
"""

_PLAYER = """
(root, laterImages, labels) => {
  const [image, controls, button, slider, text] =
    ["img", "div", "button", "input", "span"].map((tag) => root.querySelector(tag));
  const images = [image.src, ...laterImages], last = images.length - 1;
  let timer = null;
  const show = (index) => {
    slider.value = index;
    image.src = images[index];
    text.textContent = labels[index];
    slider.setAttribute("aria-valuetext", labels[index]);
  };
  const pause = () => {
    clearInterval(timer);
    timer = null;
    button.textContent = "Play";
  };
  const play = () => {
    if (slider.valueAsNumber === last) show(0);
    button.textContent = "Pause";
    timer = setInterval(() => {
      show(slider.valueAsNumber + 1);
      if (slider.valueAsNumber === last) pause();
    }, 200);
  };
  button.onclick = () => (timer === null ? play() : pause());
  slider.oninput = () => { pause(); show(slider.valueAsNumber); };
  slider.max = last;
  text.style.width = `${Math.max(...labels.map((label) => label.length))}ch`;
  controls.style.display = "flex";
  show(0);
}
"""


@dataclass(frozen=True)
class Animation:
    """Rendered frames, which display themselves in a notebook with a play button and a slider."""

    images: tuple[str, ...] = field(repr=False)
    labels: tuple[str, ...] = field(repr=False)
    alt: str

    def _repr_html_(self) -> str:
        # A "<" in a label could otherwise end the script.
        frames = json.dumps([self.images[1:], self.labels]).replace("<", r"\u003c")
        return (
            '<div class="animation tex2jax_ignore mathjax_ignore">'
            f'<img src="{self.images[0]}" alt="{escape(self.alt)}" style="{_IMAGE_STYLE}">'
            f"{_CONTROLS}"
            f"<script>({_PLAYER})(document.currentScript.parentElement, ...{frames})</script>"
            "</div>"
        )


@validate_arguments
def animate[Frame](
    figure: Figure,
    draw: Callable[[Frame], object],
    frames: Iterable[Frame],
    *,
    alt: str,
    label: Callable[[Frame], str],
) -> Animation:
    """Draw a figure once for each frame, for the reader to play or step through.

    End a cell with the call. The result shows the first frame until the reader starts it, and plays
    five frames a second. Each frame adds about 30 kB to the page.

    Parameters
    ----------
    figure
        The figure. It keeps the layout of the first frame, so fix the limits of its axes. It is
        closed afterwards, so that a notebook does not show it twice.
    draw
        ``draw(frame)`` updates the figure.
    frames
        The values to pass to `draw` and `label`, in order.
    alt
        What the animation shows, for a reader who cannot see it.
    label
        ``label(frame)`` gives the plain text beside the slider.

    Raises
    ------
    ValueError
        If `alt` is blank, or there are fewer than two frames.
    """
    frames = list(frames)
    if len(frames) < 2:
        raise ValueError(f"An animation needs at least two frames, but there are {len(frames)}.")
    if not alt.strip():
        raise ValueError("`alt` must describe the animation, but it is blank.")
    images, labels = [], []
    for frame in create_progress_bar(frames, "Drawing"):
        draw(frame)
        images.append(_encode_frame(figure))
        labels.append(label(frame))
        # Remove the layout engine, or the axes would shift as their contents change. The
        # placeholder engine "none" would make `savefig` draw each frame twice.
        with plt.rc_context({"figure.constrained_layout.use": False, "figure.autolayout": False}):
            figure.set_layout_engine(None)
    plt.close(figure)
    return Animation(tuple(images), tuple(labels), alt)


def _encode_frame(figure: Figure) -> str:
    """Encode the figure as a data URL, in WebP because that is much smaller than PNG."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="webp", pil_kwargs={"quality": 80, "method": 2})
    return "data:image/webp;base64," + base64.b64encode(buffer.getvalue()).decode()
