import io
import struct
import zlib

import numpy as np
import onnxruntime
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFont, ImageOps

from trtkit.errors import InputError
from trtkit.files import bundled
from trtkit.mnist.decoding import MAX_PIXELS
from trtkit.mnist.images import read_digit

with np.load(bundled("data") / "mnist_test.npz") as data:
    IMAGES, LABELS = data["images"], data["labels"]
FIRST = [int(np.argmax(digit == LABELS)) for digit in range(10)]


@pytest.fixture(scope="module")
def classify():
    session = onnxruntime.InferenceSession(bundled("data") / "mnist.onnx")
    return lambda digit: session.run(None, {"image": digit[None, None]})[0].argmax()


def encode(image, kind="PNG", **options):
    file = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(file, kind, **options)
    return file.getvalue()


def written(digit, page=(280, 280), size=200, at=(40, 30)):
    """A test digit, enlarged: light on a black page."""
    image = Image.new("L", page)
    image.paste(Image.fromarray(IMAGES[FIRST[digit]]).resize((size, size), Image.Resampling.BICUBIC), at)
    return image


def photo(ink, scene="plain"):
    """`ink` on unevenly lit, noisy 1200x900 paper, as a JPEG."""
    random = np.random.default_rng(0)
    y, x = np.mgrid[:900, :1200]
    paper = 1 - np.asarray(ink) / 255 * (0.3 if scene == "pencil" else 0.8)
    if scene == "chalk":
        paper = 1.2 - paper
    if scene == "shadow":
        paper *= np.where(x + y / 3 > 600, 0.5, 1)
    if scene == "table":
        paper[(abs(x - 600 + (y - 450) / 10) > 520) | (abs(y - 450 - (x - 600) / 10) > 370)] = 0.2
    if scene == "ruled":
        paper[::70] *= 0.7
    if scene == "specks":
        for row, column in random.integers(0, (900, 1200), (25, 2)):
            paper[row : row + 5, column : column + 5] = 0.1
    lit = paper * (0.5 + x / 4000 + y / 6000) + random.normal(0, 0.015, x.shape)
    return encode((lit.clip(0, 1) * 255).astype(np.uint8), "JPEG", quality=60)


def assert_framed(digit):
    assert (digit.shape, digit.dtype, digit.min(), digit.max()) == ((28, 28), np.float32, 0, 1)
    assert np.ptp(np.argwhere(digit), axis=0).max() + 1 == 20
    centre = (np.indices((28, 28)) * digit).sum(axis=(1, 2)) / digit.sum()
    assert np.abs(centre - 14).max() <= 0.51  # where MNIST has it


def test_every_test_image_comes_back_exactly_in_either_polarity():
    for image in IMAGES:
        for pixels in (image, 255 - image):
            assert np.array_equal(read_digit(b"P5 28 28 255\n" + pixels.tobytes()), image / np.float32(255))


def test_a_bundled_digit_is_one_minus_its_pixels():
    path = bundled("data") / "3.pgm"
    expected = 1 - np.asarray(Image.open(path)) / 255
    np.testing.assert_array_equal(read_digit(path), expected.astype(np.float32))


@pytest.mark.parametrize("digit", range(10))
def test_a_small_digit_in_a_corner_of_unevenly_lit_paper(classify, digit):
    result = read_digit(photo(written(digit, (1200, 900), 90, (5, 5) if digit % 2 else (1105, 805))))
    assert_framed(result)
    assert classify(result) == digit


@pytest.mark.parametrize("scene", ["pencil", "chalk", "shadow", "table", "ruled", "specks"])
@pytest.mark.parametrize("digit", [0, 4, 7])
def test_scenes(classify, scene, digit):
    result = read_digit(photo(written(digit, (1200, 900), 300, (330, 280)), scene))
    assert classify(result) == digit
    assert result.sum() == pytest.approx(read_digit(encode(written(digit))).sum(), rel=0.25)


def test_a_thin_pen_is_thickened_and_a_lifted_stroke_is_kept(classify):
    ink = Image.new("L", (1200, 900))
    pen = ImageDraw.Draw(ink)
    pen.line([(430, 215), (415, 420), (570, 400), (690, 500), (670, 630), (550, 700), (400, 660)], 255, 3)
    pen.line([(490, 200), (740, 195)], 255, 3)
    result = read_digit(photo(ink))
    assert classify(result) == 5
    assert result.sum() > 60 and result[:8].sum() > 15


@pytest.mark.parametrize("digit", range(10))
def test_a_bold_digit_that_fills_the_frame(digit):
    ink = Image.new("L", (300, 300))
    ImageDraw.Draw(ink).text((50, 20), str(digit), 255, ImageFont.load_default(200), stroke_width=6)
    with_room, ink = read_digit(encode(ink)), ink.crop(ink.getbbox())
    for image in (ink, ImageOps.invert(ink)):
        assert np.abs(read_digit(encode(image)) - with_room).mean() < 0.06


def on_a_pad(points, width, ground):
    """A line drawn with a round pen on a 200x200 pad."""
    pad = Image.new("RGBA", (200, 200), ground)
    pen = ImageDraw.Draw(pad)
    pen.line(points, "black", width)
    for point in points:
        pen.circle(point, width / 2, "black")
    return encode(pad)


@pytest.mark.parametrize("ground", ["white", (0, 0, 0, 0)], ids=["white", "clear"])
@pytest.mark.parametrize("width", [4, 15, 25])
def test_a_1_from_edge_to_edge_is_read_and_a_dot_is_not(classify, width, ground):
    for top, bottom in [(100, 100), (130, 70), (10, 10)]:
        assert classify(read_digit(on_a_pad([(top, 0), (bottom, 200)], width, ground))) == 1
    for end in [(100, 100), (104, 103)]:
        with pytest.raises(InputError, match="no digit"):
            read_digit(on_a_pad([(100, 100), end], width, ground))


@pytest.mark.parametrize("side", [16, 32, 64, 1000])
def test_other_sizes(classify, side):
    pictures = [written(digit, (side, side), side, (0, 0)) for digit in range(10)]
    assert [classify(read_digit(encode(picture))) for picture in pictures] == list(range(10))


def on_transparent(colour):
    image = Image.new("RGBA", (280, 280), colour)
    image.putalpha(written(2))
    return image


def sheet_on_transparent():
    image = Image.new("RGBA", (320, 320))
    image.paste(ImageOps.invert(written(2)), (20, 20))
    return image


BLACK_ON_WHITE = ImageOps.invert(written(2))
SPELLINGS = {
    "black on transparent": lambda: encode(on_transparent("black")),
    "white on transparent": lambda: encode(on_transparent("white")),
    "grey and alpha": lambda: encode(on_transparent("black").convert("LA")),
    "sheet on transparent": lambda: encode(sheet_on_transparent()),
    "opaque RGBA": lambda: encode(BLACK_ON_WHITE.convert("RGBA")),
    "white on black": lambda: encode(written(2)),
    "blue on cream": lambda: encode(ImageOps.colorize(written(2), "cornsilk", "blue")),
    "16 bits": lambda: encode(np.asarray(BLACK_ON_WHITE).astype(np.uint16) * 257),
    "12 of 16 bits": lambda: encode(np.asarray(BLACK_ON_WHITE).astype(np.uint16) * 16),
    "float TIFF": lambda: encode(np.asarray(BLACK_ON_WHITE) / np.float32(255), "TIFF"),
    "palette GIF": lambda: encode(BLACK_ON_WHITE.convert("RGB").quantize(32), "GIF"),
    "CMYK JPEG": lambda: encode(BLACK_ON_WHITE.convert("CMYK"), "JPEG", quality=95),
    "BMP": lambda: encode(BLACK_ON_WHITE, "BMP"),
    "WebP": lambda: encode(BLACK_ON_WHITE, "WEBP", quality=95),
    "memoryview": lambda: memoryview(encode(BLACK_ON_WHITE)),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_same_drawing_in_another_form(spelling):
    difference = np.abs(read_digit(SPELLINGS[spelling]()) - read_digit(encode(BLACK_ON_WHITE)))
    assert difference.mean() < 0.02
    if spelling.startswith(("black", "white")):
        assert difference.max() < 0.01


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF"])
@pytest.mark.parametrize(
    ("orientation", "stored"),
    [(2, "FLIP_LEFT_RIGHT"), (3, "ROTATE_180"), (6, "ROTATE_90"), (8, "ROTATE_270")],
)
def test_exif_orientation(kind, orientation, stored):
    upright, exif = written(7, (400, 280)), Image.Exif()
    exif[0x0112] = orientation
    result = read_digit(encode(upright.transpose(Image.Transpose[stored]), kind, exif=exif))
    assert np.abs(result - read_digit(encode(upright))).mean() < 0.02


@pytest.mark.parametrize("maxval", [15, 255, 1020, 65535])
@pytest.mark.parametrize("magic", ["P2", "P5"])
def test_pgm(magic, maxval):
    levels = IMAGES[0].astype(int) // 17
    pixels = levels * (maxval // 15)
    text = " ".join(map(str, pixels.flat)).encode()
    body = text if magic == "P2" else pixels.astype(">u2" if maxval > 255 else "u1").tobytes()
    file = f"{magic}\n# a comment\n28 # another\n28\n{maxval}\n".encode() + body
    np.testing.assert_allclose(read_digit(file), levels / 15, atol=1e-6)
    with pytest.raises(InputError, match="cut short"):
        read_digit(file[:-30])


@pytest.mark.parametrize("first", b" \n\r\t#")
def test_a_pgm_whose_first_pixel_looks_like_part_of_the_header(first):
    pixels = IMAGES[0].copy()
    pixels[0, 0] = first
    np.testing.assert_array_equal(read_digit(b"P5\n28 28\n255\n" + pixels.tobytes()), pixels / np.float32(255))


@pytest.mark.parametrize("scene", ["plain", "shadow", "specks", "table"])
def test_a_photo_of_a_blank_page(scene):
    with pytest.raises(InputError, match="blank"):
        read_digit(photo(Image.new("L", (1200, 900)), scene))


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (encode(Image.new("L", (28, 28), 255)), "blank"),
        (encode(Image.new("RGBA", (280, 280))), "blank"),
        (encode(Image.new("L", (1, 1))), "blank"),
        (b"", "not an image"),
        (b"Some notes\n", "not an image"),
        (encode(BLACK_ON_WHITE, "EPS"), "not an image"),
        (encode(BLACK_ON_WHITE)[:2000], "cut short"),
        (encode(BLACK_ON_WHITE, "JPEG")[:2000], "cut short"),
    ],
    ids=["white", "transparent", "one pixel", "empty", "text", "PostScript", "half a PNG", "half a JPEG"],
)
def test_bad_bytes(source, words):
    with pytest.raises(InputError, match=f"^upload .*{words}"):
        read_digit(source, name="upload")


def test_bad_paths(tmp_path):
    for source, words in [(tmp_path, "folder"), (tmp_path / "no.png", "does not exist"), (7, "path")]:
        with pytest.raises(InputError, match=words):
            read_digit(source)


@pytest.mark.parametrize("side", [9_000, 10_000, 100_000])
def test_a_huge_image_is_refused_from_its_header(side, recwarn):
    small = encode(BLACK_ON_WHITE)
    header = b"IHDR" + struct.pack(">II", side, side) + small[24:29]
    with pytest.raises(InputError, match=f"{MAX_PIXELS:,} pixels"):
        read_digit(small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:])
    assert not recwarn


def test_a_50_megapixel_photo(classify):
    assert classify(read_digit(encode(ImageOps.invert(written(6, (8160, 6144), 900)), "JPEG"))) == 6


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.integers(1, 90), st.integers(1, 90), st.sampled_from([0.002, 0.05, 0.5, 0.99]), st.integers(0, 99))
@pytest.mark.filterwarnings("error")
def test_any_picture_gives_a_usable_array_or_is_called_blank(height, width, density, seed):
    random = np.random.default_rng(seed)
    pixels = (random.random((height, width)) < density) * random.integers(1, 256, (height, width), np.uint8)
    try:
        digit = read_digit(encode(pixels))
    except InputError as error:
        assert "no digit" in str(error)
    else:
        assert (digit.shape, digit.dtype) == ((28, 28), np.float32)
        assert 0 <= digit.min() < digit.max() <= 1
