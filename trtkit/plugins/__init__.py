"""The plugins that ship with the kit. Importing them registers them."""

from trtkit.plugins.batch_tile import BatchTile
from trtkit.plugins.deformable_sample import DeformableSample
from trtkit.plugins.digit_net import DigitNet
from trtkit.plugins.letterbox import Letterbox
from trtkit.plugins.max_pool import MaxPool
from trtkit.plugins.nms import NMS
from trtkit.plugins.resize_nearest import ResizeNearest

__all__ = [
    "NMS",
    "BatchTile",
    "DeformableSample",
    "DigitNet",
    "Letterbox",
    "MaxPool",
    "ResizeNearest",
]
