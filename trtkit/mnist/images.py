"""Turn a photo, scan or drawing of one digit into what the network was trained on.

MNIST's digits are light on black, fitted into a 20-pixel box and centred by mass in 28x28. So:
decode to grey, locate the digit, lift its ink off the paper, and frame it in the same way.
"""

import io
import math

import numpy as np
from PIL import Image

from trtkit.errors import InputError
from trtkit.files import PathLike, existing_file
from trtkit.mnist.decoding import MIN_CONTRAST, decode
from trtkit.mnist.morphology import around, bounds, cells, connected, resize

SIDE = 28
BOX = 20
STROKE = 0.11  # MNIST's usual stroke width, as a share of the digit's size


def read_digit(
    source: PathLike | bytes | bytearray | memoryview, name: str | None = None
) -> np.ndarray:
    """One digit from an image's path or bytes, as float32 (28, 28): ink 1 on background 0.

    A 28x28 image is changed only in polarity. `name` is what error messages call the image.
    """
    if isinstance(source, bytes | bytearray | memoryview):
        name = name or "The file"
        grey = decode(io.BytesIO(source), name)
    else:
        path = existing_file(source, "an image of a digit")
        name = name or str(path)
        grey = decode(path, name)

    if np.ptp(grey) >= MIN_CONTRAST:
        if grey.shape == (SIDE, SIDE):
            paper = np.median([grey[0], grey[-1], grey[:, 0], grey[:, -1]])
            dark_ink = paper - grey.min() > grey.max() - paper
            return (1 - grey if dark_ink else grey).astype(np.float32)
        if (found := locate(with_margin(grey))) and (ink := lift(*found)) is not None:
            if max(ink[bounds(ink > 0)].shape) < 2.8 * stroke_width(ink):
                raise InputError(f"{name} shows no digit, only a dot. Write one digit, larger.")
            return frame(ink)
    raise InputError(
        f"{name} looks blank: no digit stands out. Use a bolder pen, more light or a closer view."
    )


def with_margin(grey: np.ndarray) -> np.ndarray:
    """Give paper back to a digit cropped to its edges, or its holes would pass for the ink."""
    level = (grey - grey.min()) / np.ptp(grey)
    edges = [level[0], level[-1], level[:, 0], level[:, -1]]
    light_paper = level[[0, 0, -1, -1], [0, -1, 0, -1]].mean() + np.concatenate(edges).mean() > 1
    ink = level < 0.5 if light_paper else level > 0.5
    two_tone = (abs(level - 0.5) < 0.2).mean() < 0.15
    spans = np.equal(ink[bounds(ink, margin=2)].shape, ink.shape)
    if two_tone and ink.mean() < (0.75 if spans.all() else 0.2 if spans.any() else 0):
        return np.pad(grey, max(grey.shape) // 8, constant_values=np.median(grey[~ink]))
    return grey


def locate(grey: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The picture as dark ink on light paper, and a mask near the digit. None if it is blank."""
    cell = math.ceil(max(grey.shape) / np.clip(max(grey.shape) // 4, 64, 160))
    smooth = grey.astype(np.float32)
    if cell > 2:
        smooth = around(smooth, 1, np.add) / 9
    darkest = cells(smooth, cell, np.minimum)
    lightest = cells(smooth, cell, np.maximum)
    # Ink has sharp edges, which uneven light has not.
    # Most cells hold only paper, and show its noise.
    sharpness = around(lightest, 1, np.maximum) - around(darkest, 1, np.minimum)
    floor = max(MIN_CONTRAST, 2.5 * float(np.quantile(lightest - darkest, 0.25)))

    best = 0.0
    found = None
    for dark_ink, page in ((True, darkest), (False, 1 - lightest)):
        depth = paper_level(page, max(page.shape) // 5) - page
        # At the edge of a shadow the step is far larger than the dip below the paper.
        strength = np.minimum(depth, sharpness) * (depth > sharpness / 2)
        marks = list(connected(strength > max(floor, 0.3 * strength.max())))
        scores = [stroke_score(mark, page, depth) for mark in marks]
        if max(scores, default=0) > best:
            best = max(scores)
            found = dark_ink, join_strokes(marks[scores.index(best)], marks)
    if found is None:
        return None
    dark_ink, digit = found
    mask = np.zeros(darkest.shape, bool)
    mask[*digit.T] = True
    height, width = grey.shape
    in_pixels = mask.repeat(cell, 0).repeat(cell, 1)[:height, :width]
    return grey if dark_ink else 1 - grey, in_pixels


def stroke_score(mark: np.ndarray, page: np.ndarray, depth: np.ndarray) -> float:
    """How much a mark is like handwriting, not a speck, a loop's hole or the sheet's corner."""
    top, left = mark.min(0)
    bottom, right = mark.max(0) + 1
    contrast = depth[*mark.T].mean()
    ink = page[*mark.T].mean()
    # Strokes have a long outline for their area, and clear paper all round them.
    area = (depth[top:bottom, left:right] > contrast / 2).sum()
    inky = page[max(0, top - 2) : bottom + 2, max(0, left - 2) : right + 2] < ink + contrast / 2
    inky_around = inky.sum() - (page[top:bottom, left:right] < ink + contrast / 2).sum()
    clear = 1 - inky_around / (4 * (bottom - top + right - left + 4))
    return contrast * len(mark) ** 3 / area * clear**12 if clear > 0.6 else 0


def join_strokes(digit: np.ndarray, marks: list[np.ndarray]) -> np.ndarray:
    """Add the marks that are near the digit and no mere specks: the pen may have been lifted."""
    for mark in sorted(marks, key=len, reverse=True):
        size = np.ptp(digit, axis=0).max() + 1
        gap = np.maximum(mark.min(0) - digit.max(0), digit.min(0) - mark.max(0)).max()
        if gap < 0.3 * size and 0.2 * size < np.ptp(mark, axis=0).max() < 2 * size:
            digit = np.concatenate([digit, mark])
    return digit


def lift(grey: np.ndarray, mask: np.ndarray) -> np.ndarray | None:
    """The ink that `mask` touches, from 0 to 1 and about 64 pixels long. None for a speck."""
    size = max(mask[bounds(mask)].shape)
    scale = 64 / size
    speck = min(16, max(grey.shape) / 20)
    fills_frame = size > 0.6 * max(grey.shape)
    crop = bounds(mask, margin=size // 2)
    grey = resize(grey[crop], scale)
    mask = resize(mask[crop], scale) > 0.5
    paper = paper_level(grey, 16, grey.max() if fills_frame else None)
    ink = 1 - grey / np.maximum(paper, 1e-3)  # a ratio, because a shadow dims ink and paper alike
    if not (ink[mask] > 0).any():
        return None
    ink /= np.quantile(ink[mask & (ink > ink[mask].max() / 3)], 0.75)
    if not fills_frame:  # or a shadow that crosses the digit is followed far beyond it
        ink = ink[bounds(mask, margin=6)]
        mask = mask[bounds(mask, margin=6)]
    digit = np.zeros_like(mask)
    for stroke in connected(ink > 0.3):
        digit[*stroke.T] = mask[*stroke.T].any()
    if max(digit[bounds(digit)].shape) / scale < speck:
        return None
    return digit * np.clip((ink - 0.25) / 0.5, 0, 1)


def stroke_width(ink: np.ndarray) -> float:
    """A stroke's area is its width times half its outline."""
    outline = np.hypot(*np.gradient(np.pad(ink, 2))).sum()
    return 2 * ink.sum() / outline


def frame(ink: np.ndarray) -> np.ndarray:
    """Thicken thin strokes, fit the digit into the box and put its centre of mass in the middle."""
    ink = np.pad(ink, 16)
    missing = STROKE * max(ink[bounds(ink > 0)].shape) - stroke_width(ink)
    ink = around(ink, max(0, round(missing / 2)), np.maximum)
    ink = ink[bounds(ink > 0)]
    ink = resize(ink, BOX / max(ink.shape), Image.Resampling.LANCZOS).clip(0, 1)
    centre = (np.indices(ink.shape) * ink).sum(axis=(1, 2)) / ink.sum()
    top, left = np.clip(np.rint(SIDE / 2 - centre), 0, SIDE - np.array(ink.shape)).astype(int)
    digit = np.zeros((SIDE, SIDE), np.float32)
    digit[top : top + ink.shape[0], left : left + ink.shape[1]] = ink / ink.max()
    return digit


def paper_level(grey: np.ndarray, radius: int, outside: float | None = None) -> np.ndarray:
    """The page without its ink.

    It spreads the light over the strokes, then shrinks it back to the shadows' edges.
    Beyond the frame the picture goes on as at its edge, or has the level `outside`.
    """
    wide = (
        np.pad(grey, radius, "edge")
        if outside is None
        else np.pad(grey, radius, constant_values=outside)
    )
    closed = around(around(wide, radius, np.maximum), radius, np.minimum)
    return closed[radius : radius + grey.shape[0], radius : radius + grey.shape[1]]
