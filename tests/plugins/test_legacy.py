import pytest

from trtkit.errors import InputError
from trtkit.plugins import ResizeNearest
from trtkit.plugins.legacy import BatchTileV2, ResizeNearestV2

RESIZE = bytes.fromhex("0000c03f 03000000 04000000 06000000 03000000 06000000 09000000")
TILE = bytes.fromhex("2001000000000000")


def test_both_layouts_are_written_and_read():
    assert ResizeNearestV2.of(ResizeNearest(1.5), (3, 4, 6)).to_bytes() == RESIZE
    assert ResizeNearestV2.from_bytes(RESIZE) == ResizeNearestV2(1.5, (3, 4, 6), (3, 6, 9))
    assert ResizeNearestV2.from_bytes(RESIZE).plugin() == ResizeNearest(1.5)
    assert BatchTileV2(3 * 4 * 6 * 4).to_bytes() == TILE
    assert BatchTileV2.from_bytes(TILE).template_bytes == 288


@pytest.mark.parametrize(("layout", "data"), [(ResizeNearestV2, RESIZE), (BatchTileV2, TILE)])
def test_wrong_lengths_and_contents_are_refused(layout, data):
    for wrong in (b"", data[:-1], data + b"\0", bytes(52)):
        with pytest.raises(InputError, match=f"exactly {len(data)} bytes, not {len(wrong)}"):
            layout.from_bytes(wrong)
    with pytest.raises(InputError):
        layout.from_bytes(b"\xff" * len(data))


def test_sizes_must_fit_the_scale():
    with pytest.raises(InputError, match="damaged"):
        ResizeNearestV2.from_bytes(RESIZE[:-4] + b"\x08\0\0\0")
