"""Pick, draw or upload a digit, and watch it go through the network."""

import base64
import html
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anywidget
import ipywidgets as widgets
import numpy as np
import traitlets

from trtkit import mnist
from trtkit.engine import build
from trtkit.engine.program import PluginStage
from trtkit.errors import TrtkitError
from trtkit.teach.digit_view import DigitView
from trtkit.teach.plots import Picture

BATCHES = [1, 5]


class DrawingPad(anywidget.AnyWidget):
    """A square to draw on, with a mouse or a finger."""

    _esm = Path(__file__).with_name("pad.js").read_text()
    png = traitlets.Unicode().tag(sync=True)  # in base64; empty when the pad is clear


class DigitExplorer(widgets.VBox):
    """Pick, draw or upload a digit, and see each stage of the network work on it.

    digit: the sample to start with.
    backend: as for `trtkit.build`.
    `probabilities` holds the latest answer, or None after an error.
    """

    def __init__(self, digit: int = 7, backend: str = "auto") -> None:
        first = mnist.sample_digit(digit)
        self._images, self._labels = mnist.test_set()
        # Staged, because a single plan keeps its feature maps to itself.
        self._engines = {
            name: build(mnist.model(name), BATCHES, backend, staged=True)
            for name in mnist.PRECISIONS
        }
        for engine in self._engines.values():  # now, so that no click waits for buffers
            for profile in range(len(BATCHES)):
                mnist.classify(engine, first, profile)
        self._view = DigitView()
        self._lock = threading.RLock()  # callbacks may come on another thread
        self._source: tuple[str, Callable[[], np.ndarray] | None] = (
            f"sample {digit}",
            lambda: first,
        )
        self.probabilities: np.ndarray | None = None

        narrow = {"width": "198px"}
        self.buttons = [
            widgets.Button(description=str(n), layout={"width": "36px", "padding": "0"})
            for n in range(10)
        ]
        self.index = widgets.BoundedIntText(
            0, min=0, max=len(self._images) - 1, description="Test image", layout=narrow
        )
        self.pad = DrawingPad()
        self.clear = widgets.Button(description="Clear the pad", layout=narrow)
        self.upload = widgets.FileUpload(description="Upload", layout=narrow)
        self.precision = widgets.Dropdown(
            options=mnist.PRECISIONS, description="Precision", layout=narrow
        )
        profiles = [(f"{n}: batch {batch}", n) for n, batch in enumerate(BATCHES)]
        self.profile = widgets.Dropdown(options=profiles, description="Profile", layout=narrow)
        self.status = widgets.HTML(layout={"min_height": "60px"}).add_class("trtkit-status")
        self.picture = widgets.Image(
            format="png",
            width=720,
            height=504,
            layout={"object_fit": "contain", "object_position": "top"},
        )

        for button in self.buttons:
            button.on_click(self._on_sample)
        self.index.observe(self._on_test_image, "value")
        self.pad.observe(self._on_drawing, "png")
        self.clear.on_click(lambda _: setattr(self.pad, "png", ""))
        self.upload.observe(self._on_upload, "value")
        for choice in (self.precision, self.profile):
            choice.observe(lambda _: self._show(*self._source), "value")

        rows = [
            widgets.HBox(self.buttons[:5]),
            widgets.HBox(self.buttons[5:]),
            self.index,
            widgets.Label("Or draw a digit:"),
        ]
        controls = widgets.VBox(
            [*rows, self.pad, self.clear, self.upload, self.precision, self.profile],
            layout={"flex": "0 0 215px"},
        )
        super().__init__([self.status, widgets.HBox([controls, self.picture])])
        self._show(*self._source)

    def still(self) -> Picture:
        """What is on show now, for readers with no running notebook."""
        print(self._summary)
        return Picture(self._summary, bytes(self.picture.value))

    def __repr__(self) -> str:
        return "DigitExplorer (run this cell to use it)"

    def _on_sample(self, button: Any) -> None:
        self._show(
            f"sample {button.description}", lambda: mnist.sample_digit(int(button.description))
        )

    def _on_test_image(self, change: Any) -> None:
        self._show(
            f"test image {change.new}, labelled {self._labels[change.new]}",
            lambda: self._images[change.new, 0],
        )

    def _on_drawing(self, change: Any) -> None:
        if change.new:
            self._show(
                "your drawing",
                lambda: mnist.read_digit(base64.b64decode(change.new), name="The drawing"),
            )
        else:
            self._show("", None)

    def _on_upload(self, change: Any) -> None:
        if change.new:
            name = change.new[-1]["name"]
            content = bytes(change.new[-1]["content"])
            self._show(name, lambda: mnist.read_digit(content, name=name))

    def _show(self, name: str, read: Callable[[], np.ndarray] | None) -> None:
        with self._lock:
            self._source = (name, read)
            self.probabilities = None
            png = None
            headline = "Pick, draw or upload a digit."
            detail = ""
            if read:
                try:
                    image = read()
                    # A change of precision need not decode it again.
                    self._source = (name, lambda: image)
                    headline, detail, png = self._classify(name, image)
                except TrtkitError as error:
                    headline = "Error"
                    detail = str(error)
            self._summary = f"{headline}  {detail}"
            self.picture.value = png or self._view.blank()
            # Escaped and inside <code>, so that a file's name is neither markup nor mathematics.
            self.status.value = (
                f'<b style="font-size:1.3em">{headline}</b><br><code>{html.escape(detail)}</code>'
            )

    def _classify(self, name: str, image: np.ndarray) -> tuple[str, str, bytes]:
        engine = self._engines[self.precision.value]
        profile = self.profile.value
        batch = np.resize(image, (BATCHES[profile], 1, 28, 28))
        start = time.perf_counter()
        logits = engine(batch, profile=profile)
        milliseconds = (time.perf_counter() - start) * 1000

        tensors = engine.tensors(batch, profile=profile)
        pools = [stage for stage in engine.program.stages if isinstance(stage, PluginStage)]
        maps = [tensors[tensor][0] for stage in pools for tensor in stage.inputs + stage.outputs]
        self.probabilities = probabilities = mnist.softmax(logits[0])
        headline = f"Read as {probabilities.argmax()}, with probability {probabilities.max():.3f}"
        setting = f"{self.precision.value}, batch {len(batch)}"
        detail = f"{name}; {setting}; {milliseconds:.2f} ms on {engine.ran_on}"
        return headline, detail, self._view.png(image, probabilities, maps)
