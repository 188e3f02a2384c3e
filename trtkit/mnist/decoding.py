"""An image file of any common format and mode, as an upright array of grey."""

import io
import math
import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from trtkit.errors import InputError
from trtkit.mnist.morphology import bounds

MAX_PIXELS = 80_000_000
# Named, because Pillow would also hand a PostScript file to an outside program.
FORMATS = ("PNG", "JPEG", "PPM", "GIF", "BMP", "TIFF", "WEBP", "AVIF", "JPEG2000", "ICO", "TGA")
WORKING_SIDE = 2048  # larger pictures are reduced to this
MIN_CONTRAST = 0.06  # of the range from black to white; fainter marks are the paper's own


def decode(file: Path | io.BytesIO, name: str) -> np.ndarray:
    """The upright picture in grey, from 0 to 1."""
    Image.init()
    try:
        with (
            warnings.catch_warnings(action="ignore"),  # Pillow warns of sizes and odd metadata
            Image.open(file, formats=[each for each in FORMATS if each in Image.OPEN]) as image,
        ):
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            # A JPEG can decode at a smaller size.
            image.draft("L", (WORKING_SIDE // 2, WORKING_SIDE // 2))
            ImageOps.exif_transpose(image, in_place=True)
            return to_grey(image)
    except Image.DecompressionBombError:
        raise InputError(
            f"{name} has more than {MAX_PIXELS:,} pixels. Crop it or scale it down."
        ) from None
    except Image.UnidentifiedImageError:
        raise InputError(
            f"{name} is not an image that can be read. "
            "Save it as PNG or JPEG; HEIC, PDF and SVG do not work."
        ) from None
    except Exception as error:  # each decoder has its own errors for bad data
        raise InputError(
            f"{name} is damaged or cut short ({error}). Copy or save it again."
        ) from None


def to_grey(image: Image.Image) -> np.ndarray:
    """The picture's brightness as an array, shrunk to a size that is quick to work on."""

    def values(band: Image.Image) -> np.ndarray:
        return np.asarray(band.reduce(math.ceil(max(band.size) / WORKING_SIDE)), np.float64)

    if image.mode.startswith(("I", "F")):  # converting these to 8 bits would clip them
        grey = np.nan_to_num(values(Image.fromarray(np.asarray(image, np.float32))), posinf=0).clip(
            0
        )
        return grey / next(
            white for white in (1, 255, 4095, 65535, grey.max()) if grey.max() <= white
        )
    if not image.has_transparency_data:
        return values(image.getchannel("L") if image.mode == "LAB" else image.convert("L")) / 255

    image = image.convert("RGBA")
    grey = values(image.convert("L")) / 255
    alpha = values(image.getchannel("A")) / 255
    if np.ptp(alpha) < MIN_CONTRAST and alpha.any():
        return grey
    solid = alpha > 0.9 * alpha.max()
    # What is solid is either a sheet with a digit on it, or the digit itself in whatever colour.
    if solid.any() and np.ptp(grey[solid]) > 2 * MIN_CONTRAST and solid[bounds(solid)].mean() > 0.7:
        return np.where(solid, grey, np.median(grey[solid]))
    return alpha
