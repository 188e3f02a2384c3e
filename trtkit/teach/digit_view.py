"""The digit explorer's picture. The frame is drawn once, and an update paints over it."""

import io

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from trtkit.teach.plots import draw_grid, draw_probabilities, new_figure

MAPS = {  # title: channels, side
    "before pool 1": (8, 28),
    "after pool 1": (8, 14),
    "before pool 2": (16, 14),
    "after pool 2": (16, 4),
}


class DigitView:
    """The input, its probabilities, and the feature maps around each pool."""

    def __init__(self) -> None:
        self.figure = new_figure(8, 5.605)  # 720 x 504 pixels, however the product rounds
        self.canvas = FigureCanvasAgg(self.figure)
        top, bottom = self.figure.subfigures(2, 1, height_ratios=[1, 1.45], squeeze=False).flat
        left, right = top.subplots(1, 2, width_ratios=[1, 2.2])
        self.images = [
            draw_grid(
                left, np.zeros((28, 28)), "what the network receives", cmap="gray", vmin=0, vmax=1
            )
        ]
        self.bars = draw_probabilities(right, np.zeros(10))
        for axes, (title, (channels, side)) in zip(
            bottom.subplots(2, 2).flat, MAPS.items(), strict=True
        ):
            self.images.append(
                axes.imshow(
                    _mosaic(np.zeros((channels, side, side))),
                    "cividis",
                    vmin=0,
                    vmax=1,
                    interpolation="nearest",
                )
            )
            axes.set_title(f"{title}: {channels} maps of {side}x{side}", fontsize=10)
            axes.set(
                xticks=np.arange(8) * (side + 1) + (side - 1) / 2, xticklabels=range(8), yticks=[]
            )
            axes.set_xlabel(
                "channel" if channels == 8 else "channel (second row: 8 to 15)", fontsize=9
            )
            axes.set_frame_on(False)
        for artist in [*self.images, *self.bars]:
            artist.set_animated(True)
        self.canvas.draw()
        self.frame = self.canvas.copy_from_bbox(self.figure.bbox)

    def png(self, image: np.ndarray, probabilities: np.ndarray, maps: list[np.ndarray]) -> bytes:
        """The picture for these values."""
        self.canvas.restore_region(self.frame)
        for artist, values in zip(self.images, [image, *map(_mosaic, maps)], strict=True):
            artist.set_data(values)
            self.figure.draw_artist(artist)
        for bar, probability in zip(self.bars, probabilities, strict=True):
            bar.set_height(probability)
            self.figure.draw_artist(bar)
        file = io.BytesIO()
        Image.fromarray(np.asarray(self.canvas.buffer_rgba())).convert("RGB").save(
            file, "png", compress_level=1
        )
        return file.getvalue()

    def blank(self) -> bytes:
        """The picture with no digit in it."""
        return self.png(
            np.zeros((28, 28)),
            np.zeros(10),
            [np.zeros((n, side, side)) for n, side in MAPS.values()],
        )


def _mosaic(maps: np.ndarray) -> np.ndarray:
    """Eight to a row, scaled to their largest value, with a gap between them."""
    scaled = maps.astype(np.float32) / max(float(maps.max()), 1e-6)
    padded = np.pad(scaled, [(0, 0), (0, 1), (0, 1)], constant_values=np.nan)
    rows = [np.hstack(list(padded[first : first + 8])) for first in range(0, len(maps), 8)]
    return np.vstack(rows)[:-1, :-1]
