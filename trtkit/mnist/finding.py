"""Find the one digit in a picture, and lift its ink off the paper."""

from itertools import chain

import numpy as np
from scipy import ndimage

from trtkit.errors import InputError
from trtkit.mnist.framing import resize
from trtkit.mnist.marks import Mark, Page, marks_on
from trtkit.mnist.paper import ink_on, slope_of, without_ruling

SIDES = (140, 640)  # a picture is enlarged or shrunk until its longer side is between these
PENS = (0.02, 0.05, 0.125, 0.33)  # the widest stroke in each attempt, as a share of that side
CERTAIN = 4  # a likeness, for each pixel of that side, that ends the search
Attempts = list[list[Mark]]  # the marks that were found with each of PENS


def find_digit(grey: np.ndarray, name: str) -> np.ndarray:
    """The digit's ink from 0 to 1, with all else rubbed out. `name` is for error messages."""
    grey = resize(grey, np.clip(max(grey.shape), *SIDES))
    grey = ndimage.gaussian_filter(grey, 0.7)
    found = likeliest_mark(grey)
    if found is None:
        raise InputError(
            f"{name} looks blank: no digit stands out. "
            "Use a bolder pen, more light or a closer view."
        )
    digit, marks = most_complete(*found)
    if digit.slenderness < 2.8:
        raise InputError(f"{name} shows no digit, only a dot. Write one digit, larger.")
    if any(is_another_digit(mark, digit) for mark in marks):
        raise InputError(f"{name} seems to show more than one digit. Crop it to one.")

    ink = np.zeros(grey.shape)
    for stroke in with_loose_strokes(digit, marks):
        ink[*stroke.pixels.T] = np.minimum(stroke.ink / (0.7 * digit.darkness), 1)
    return ink


def likeliest_mark(grey: np.ndarray) -> tuple[Mark, Attempts] | None:
    """The most central and pen-like mark, dark or light, with all the marks of its colour."""
    # A light border is paper. A dark one is a blackboard, or else the desk under the paper.
    border = np.concatenate([grey[0], grey[-1], grey[:, 0], grey[:, -1]])
    has_light_border = np.median(border) > (grey.min() + grey.max()) / 2
    guesses = [(1, grey), (0.2, 1 - grey)] if has_light_border else [(1, 1 - grey), (0.6, grey)]
    best = 0.0
    found = None
    for chance, page in guesses:
        attempts = dark_marks(page)
        for mark in chain(*attempts):
            score = chance * mark.likeness() * np.exp(-3 * mark.off_centre)
            if score > best:
                best = score
                found = mark, attempts
        if best > CERTAIN * max(grey.shape):
            break
    return found


def dark_marks(page: np.ndarray) -> Attempts:
    """What is darker than the page around it. A narrow pen is less misled by shadows."""
    slope = slope_of(page)
    pens = sorted({max(9, round(share * max(page.shape))) for share in PENS})
    return [marks_on(Page(page, slope, without_ruling(ink_on(page, pen)))) for pen in pens]


def most_complete(part: Mark, attempts: Attempts) -> tuple[Mark, list[Mark]]:
    """The clearest form of a mark, and the marks around it. Too narrow a pen sees only parts."""
    forms = [(mark, marks) for marks in attempts for mark in marks if contains(mark, part)]
    return max(forms, key=lambda form: form[0].clearness * form[0].darkness)


def contains(whole: Mark, part: Mark) -> bool:
    """Whether most of one mark's pixels are in another."""
    places = part.pixels - whole.start
    in_box = ((places >= 0) & (places < whole.mask.shape)).all(axis=1)
    return whole.mask[*places[in_box].T].sum() > len(places) / 2


def is_another_digit(mark: Mark, digit: Mark) -> bool:
    """Whether this mark is about as tall and as clear as the digit, and stands apart from it."""
    height, width = digit.mask.shape
    below, beside = gaps(mark, digit)
    is_apart = beside > -0.2 * min(width, mark.mask.shape[1]) or below > 0.25 * height
    is_as_tall = 0.7 < len(mark.mask) / height < 1.5
    return is_apart and is_as_tall and mark.likeness() > 0.08 * digit.likeness()


def with_loose_strokes(digit: Mark, marks: list[Mark]) -> list[Mark]:
    """The digit and the strokes near it: the pen may have been lifted."""
    strokes = [digit]
    for mark in marks:
        is_near = any(gaps(mark, stroke).max() < 0.25 * digit.size for stroke in strokes)
        is_alike = mark.darkness > digit.darkness / 2 and mark.steepness > 0.4 * digit.steepness
        is_stroke = 0.15 < mark.size / digit.size < 2.2 and max(mark.cut_off, mark.flat) < 0.25
        runs_out_of_view = mark.size > digit.size and mark.cut_off and not digit.cut_off
        is_printed = runs_out_of_view or mark.is_frame()  # a form's line or box
        if mark is not digit and is_near and is_alike and is_stroke and not is_printed:
            strokes.append(mark)
    return strokes


def gaps(one: Mark, other: Mark) -> np.ndarray:
    """The rows and the columns between two marks. Negative where they overlap."""
    return np.maximum(one.start - other.stop, other.start - one.stop)
