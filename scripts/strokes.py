"""Synthetic digits, drawn by this script in styles that are rare in MNIST.

MNIST's writers were American, and wrote with a pen. Elsewhere a 1 has a lead-in stroke, a 7 is
crossed and a 9 has a hook, and with a mouse people draw digits as they are printed.
"""

import numpy as np
from PIL import Image, ImageDraw
from scipy import interpolate, ndimage

# A style is strokes between bars. A stroke is a curve through points x,y, with y from 0 down to 100.
STYLES = {
    0: {
        "oval": "35,0 8,20 2,55 14,90 35,100 58,86 68,48 60,14 35,0",
        "round": "45,0 12,15 0,52 15,88 45,100 78,86 90,48 76,13 45,0",
        "overlapping": "42,2 14,14 2,55 14,92 36,100 60,80 66,40 52,6 22,10",
        "boxy": "30,0 5,8 0,50 5,92 30,100 55,92 60,50 55,8 30,0",
    },
    1: {
        "short lead-in": "18,20 40,0 | 40,0 40,100",
        "lead-in": "5,36 40,0 | 40,0 38,100",
        "long lead-in": "0,48 48,0 | 48,0 38,100",
        "curved lead-in": "0,66 24,38 42,0 | 42,0 42,100",
        "base": "14,24 38,0 | 38,0 38,100 | 10,100 66,100",
        "wide base": "6,34 40,0 | 40,0 38,98 | 0,100 78,97",
        "narrow base": "22,16 38,0 | 38,0 38,100 | 20,100 56,100",
    },
    2: {
        "printed": "4,24 16,4 38,0 58,16 54,44 28,74 2,100 | 2,100 68,100",
        "curled": "24,36 6,26 14,6 36,0 56,18 46,56 4,100 | 4,100 66,98",
        "looped": "8,20 30,0 54,16 48,62 22,98 2,90 14,72 42,84 70,100",
        "waved": "6,22 28,0 50,14 40,56 4,100 | 4,100 24,90 48,100 72,92",
        "long foot": "6,14 28,0 46,16 34,56 4,96 | 4,96 90,98",
    },
    3: {
        "printed": "6,14 30,0 56,14 50,38 24,47 | 24,47 54,56 62,80 36,100 2,88",
        "flat top": "6,0 60,0 | 60,0 24,42 | 24,42 54,50 62,78 36,100 2,90",
        "curled": "10,24 16,5 36,0 52,18 28,42 | 28,42 56,52 62,80 36,100 8,92 4,72",
        "open": "4,2 40,2 54,22 16,48 | 16,48 52,58 56,86 30,99 0,98",
    },
    4: {
        "closed": "50,0 0,68 | 0,68 72,68 | 50,0 50,100",
        "closed, high bar": "48,0 0,54 | 0,54 74,52 | 48,0 46,100",
        "nearly closed": "38,0 0,66 | 0,66 72,66 | 50,14 50,100",
        "short stem": "36,0 0,68 | 0,68 74,66 | 46,42 44,100",
        "square": "4,0 2,52 | 2,52 56,52 | 56,0 56,100",
        "cup": "6,0 2,36 18,54 54,44 | 56,4 52,100",
        "lightning": "36,0 2,56 | 2,56 56,52 | 56,52 36,100",
    },
    5: {
        "printed": "62,0 12,0 | 12,0 8,44 | 8,44 36,38 62,56 58,88 30,100 2,88",
        "square": "64,0 4,0 | 4,0 4,44 | 4,44 44,44 62,62 56,94 30,100 2,98",
        "lifted": "14,4 8,46 | 8,46 38,40 58,64 42,96 4,92 | 22,4 74,0",
        "like an S": "60,4 30,0 8,18 20,42 52,56 58,84 32,100 2,90",
    },
    6: {
        "printed": "58,10 38,0 12,18 2,60 12,92 36,100 60,84 58,54 34,43 4,60",
        "long roof": "64,2 34,2 10,26 2,66 16,96 44,98 62,76 48,52 22,50 3,62",
        "small loop": "52,0 24,10 4,48 6,84 28,100 52,90 52,66 30,58 5,70",
        "straight back": "44,0 18,34 2,72 18,98 46,96 58,72 38,54 8,60",
        "square": "58,0 20,2 4,20 2,60 4,98 | 4,98 58,98 | 58,98 58,50 | 58,50 2,50",
        "tall loop": "54,2 26,4 6,34 6,76 30,100 60,90 66,58 44,40 20,48 10,80",
    },
    7: {
        "crossed": "0,2 64,0 | 64,0 22,100 | 14,52 70,50",
        "crossed, upright": "2,0 56,0 | 56,0 40,100 | 20,52 74,50",
        "crossed, slanted": "6,2 72,0 | 72,0 6,100 | 8,54 72,52",
        "crossed, with a serif": "2,22 4,2 | 4,2 62,0 | 62,0 30,100 | 22,56 66,52",
        "crossed, waved": "0,12 16,0 38,8 62,0 | 62,0 44,48 32,100 | 18,54 68,48",
        "printed": "0,0 68,0 | 68,0 20,100",
        "with a serif": "2,26 2,0 | 2,0 60,0 | 60,0 38,100",
    },
    8: {
        "two rings": "32,45 8,28 14,5 32,0 52,6 55,28 32,45 | 32,45 4,64 8,92 32,100 58,92 60,64 32,45",
        "one stroke": "54,14 32,0 8,18 30,46 58,76 34,100 4,80 30,48 54,14",
        "small head": "34,36 16,18 34,0 52,16 34,36 | 34,36 4,60 10,92 36,100 64,88 62,56 34,36",
    },
    9: {
        "printed": "58,40 30,56 4,44 4,14 28,0 52,10 61,42 52,82 28,100 4,90",
        "hooked": "56,14 32,0 6,14 6,40 30,48 56,30 | 56,10 58,60 50,92 28,100 4,88",
        "long hook": "62,12 40,0 16,12 18,36 40,42 62,26 | 62,12 60,62 44,94 20,100 0,92",
        "flat foot": "58,44 24,48 4,32 10,6 36,0 58,10 | 58,10 60,56 56,92 34,99 2,98",
        "square": "58,46 6,46 | 6,46 6,0 | 6,0 58,0 | 58,0 58,100 | 58,100 4,100",
        "swept": "58,34 30,48 6,34 14,6 40,0 60,18 54,56 34,84 10,100",
        "straight": "54,12 30,0 4,16 6,42 30,46 54,24 | 55,4 52,100",
    },
}
ZOOM = 4  # a digit is drawn this much larger than 28x28, and then shrunk


def draw_many(count: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Images and labels like MNIST's, with every style as likely as any other."""
    styles = [(digit, style) for digit, named in STYLES.items() for style in named.values()]
    chosen = [styles[index] for index in random.integers(len(styles), size=count)]
    images = [draw(write(style, random), pen=random.uniform(1.3, 3.2)) for _, style in chosen]
    return np.array(images), np.array([digit for digit, _ in chosen], np.uint8)


def write(style: str, random: np.random.Generator) -> list[np.ndarray]:
    """The style in one hand, as the points along each stroke."""
    # Strokes that share a point move it together, and so still meet.
    places = dict.fromkeys(style.replace("|", "").split())
    points = np.array([place.split(",") for place in places], float)
    points += random.normal(0, 2.5, points.shape)
    points += random.normal(0, 4, 2) * np.sin(points[:, ::-1] / 25 + random.uniform(0, 2 * np.pi, 2))
    width, slant, tilt = random.uniform(0.7, 1.35), random.normal(-0.04, 0.1), random.normal(0, 0.06)
    moved = dict(zip(places, points @ [[width, tilt], [slant, 1]], strict=True))
    degree = 1 if random.random() < 0.15 else 3  # a mouse makes corners
    return [curve(np.array([moved[place] for place in stroke.split()]), degree) for stroke in style.split("|")]


def curve(points: np.ndarray, degree: int) -> np.ndarray:
    """Forty points along a spline through these."""
    distance = np.linalg.norm(np.diff(points, axis=0, prepend=points[:1]), axis=1).cumsum()
    spline = interpolate.make_interp_spline(distance, points, min(degree, len(points) - 1))
    return spline(np.linspace(0, distance[-1], 40))


def draw(strokes: list[np.ndarray], pen: float) -> np.ndarray:
    """The strokes, `pen` pixels wide, in a box of 20 and centred by mass in 28x28."""
    points = np.concatenate(strokes)
    middle = (points.min(axis=0) + points.max(axis=0)) / 2
    scale = (20 - pen) / np.ptp(points, axis=0).max()
    page = Image.new("L", (28 * ZOOM, 28 * ZOOM))
    canvas = ImageDraw.Draw(page)
    for stroke in strokes:
        line = (((stroke - middle) * scale + 14) * ZOOM).tolist()
        canvas.line(list(map(tuple, line)), 255, round(pen * ZOOM))
        for point in line:
            canvas.circle(point, pen * ZOOM / 2 - 0.5, 255)
    image = np.asarray(page.reduce(ZOOM))
    return ndimage.shift(image, np.rint(14 - np.array(ndimage.center_of_mass(image))), order=0)
