"""Pictures of digits for the tests, all drawn here."""

import io

import numpy as np
import onnxruntime
from PIL import Image, ImageDraw
from scipy import ndimage

from trtkit.files import bundled

with np.load(bundled("data") / "mnist_test.npz") as data:
    IMAGES, LABELS = data["images"], data["labels"]
FIRST = [int(np.argmax(digit == LABELS)) for digit in range(10)]
NETWORK = onnxruntime.InferenceSession(bundled("data") / "mnist.onnx")
# Strokes on a 200x200 pad.
STROKES = {
    "1 with a lead-in": [[(55, 95), (125, 35), (100, 170)]],
    "1 with a base": [[(70, 62), (104, 30), (101, 168)], [(62, 171), (142, 166)]],
    "4, closed": [[(122, 172), (126, 28), (48, 126), (158, 122)]],
    "4, in two parts": [[(70, 30), (55, 110), (114, 110)], [(135, 40), (135, 175)]],
    "7, crossed": [[(52, 40), (146, 36), (88, 172)], [(74, 108), (152, 102)]],
    "5, lifted": [
        [(72, 38), (68, 92), (110, 86), (140, 114), (134, 150), (102, 170), (62, 158)],
        [(88, 33), (152, 32)],
    ],
    "9, hooked": [
        [(134, 78), (98, 98), (66, 80), (70, 42), (104, 28), (134, 46), (136, 130), (112, 170), (68, 160)],
    ],
}


def classify(digit):
    return NETWORK.run(None, {"image": digit[None, None]})[0].argmax()


def assert_alike(digit, other, within=0.02):
    """The same ink, give or take the pixel by which centring may round the other way."""
    shifts = [(down, across) for down in (-1, 0, 1) for across in (-1, 0, 1)]
    assert min(np.abs(np.roll(digit, shift, (0, 1)) - other).mean() for shift in shifts) < within


def encode(image, kind="PNG", **options):
    file = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(file, kind, **options)
    return file.getvalue()


def written(digit, page=(280, 280), size=200, at=(40, 30)):
    """A test digit, enlarged: light on a black page."""
    image = Image.new("L", page)
    image.paste(Image.fromarray(IMAGES[FIRST[digit]]).resize((size, size), Image.Resampling.BICUBIC), at)
    return image


def drawn(strokes, width, page=(200, 200), scale=1, at=(0, 0)):
    """Strokes of a round pen: light on a black page."""
    image = Image.new("L", page)
    pen = ImageDraw.Draw(image)
    for stroke in strokes:
        points = [(at[0] + scale * x, at[1] + scale * y) for x, y in stroke]
        pen.line(points, 255, width)
        for point in points:
            pen.circle(point, width / 2, 255)
    return image


def photo(ink, scene="plain", seed=0):
    """`ink` on unevenly lit, noisy 1200x900 paper, as a JPEG."""
    random = np.random.default_rng(seed)
    y, x = np.mgrid[:900, :1200]
    tilt = random.uniform(-0.1, 0.1)
    across, down = x - 600 + (y - 450) * tilt, y - 450 - (x - 600) * tilt
    paper = 1 - np.asarray(ink) / 255 * (0.3 if scene == "pencil" else 0.8)
    if scene == "chalk":
        paper = 1.2 - paper
    if scene == "shadow":
        paper *= np.where(x + y / 3 > 600, 0.5, 1)
    if scene == "hand":
        hand = (np.hypot(across - 250, down - 350) < 380) | ((abs(across - down / 2) < 45) & (down > -200))
        paper *= 1 - 0.55 * ndimage.gaussian_filter(hand.astype(float), 14)
    if scene == "table":
        paper[(abs(across) > 520) | (abs(down) > 370)] = 0.2
    if scene in ("desk", "wood"):
        grain = ndimage.gaussian_filter(random.normal(0, 0.7, x.shape), (2, 30)) * (scene == "wood")
        paper = np.where((abs(across) > 400) | (abs(down) > 300), 0.2 + grain, paper)
    if scene in ("ruled", "squared"):
        paper[down % 60 < 2] *= 0.6
    if scene == "squared":
        paper[across % 60 < 2] *= 0.6
    if scene == "specks":
        for row, column in random.integers(0, (900, 1200), (25, 2)):
            paper[row : row + 5, column : column + 5] = 0.1
    lit = paper * (0.5 + x / 4000 + y / 6000) + random.normal(0, 0.015, x.shape)
    return encode((lit.clip(0, 1) * 255).astype(np.uint8), "JPEG", quality=60)


def screenshot(ink, desktop, margin):
    """`ink` in a window with a border, a title and buttons, `margin` pixels from the edges."""
    width, height = ink.width + 2 * margin + 6, ink.height + 2 * margin + 33
    screen = Image.new("L", (width, height), desktop)
    pen = ImageDraw.Draw(screen)
    pen.rectangle((margin, margin, width - margin - 1, height - margin - 1), 200, 40, 3)
    pen.text((margin + 10, margin + 8), "Untitled", 0, font_size=15)
    pen.text((width - margin - 60, margin + 8), "_ o x", 0, font_size=15)
    screen.paste(ink.point(lambda value: 255 - value), (margin + 3, margin + 30))
    return encode(screen)


def oval(across, down, degrees=360, middle=(100, 100)):
    """The points of a stroke that goes round the middle of the pad."""
    angles = np.radians(np.linspace(0, degrees, 60))
    return list(zip(middle[0] + across * np.cos(angles), middle[1] + down * np.sin(angles), strict=True))


def on_a_desk(ink, desk, degrees, shade):
    """`ink` on an 800x600 sheet that is `shade` darker at its left, turned on a plain desk."""
    y, x = np.mgrid[:600, :800]
    paper = 230 * (1 - shade * (1 - x / 800)) * (1 - shade * y / 1800) * (1 - np.asarray(ink) / 320)
    paper += np.random.default_rng(0).normal(0, 2, x.shape)
    scene = Image.new("L", (1100, 850), desk)
    scene.paste(Image.fromarray(paper.clip(0, 255).astype(np.uint8)), (150, 125))
    return encode(scene.rotate(degrees, Image.Resampling.BICUBIC, fillcolor=desk), "JPEG", quality=90)
