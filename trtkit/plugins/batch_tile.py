"""BatchTile: one tensor, repeated for every item of a batch."""

import numpy as np

from trtkit.kernel import Launch, Tensor, shipped
from trtkit.plugin import Plugin, Shape, known
from trtkit.plugins import tuned


class BatchTile(Plugin, name="BatchTilePlugin_TRT"):
    """The first input gives only N. The second, 1 x C x H x W, is repeated N times."""

    source = shipped("batch_tile.cu")
    tuned_source = shipped("batch_tile_tuned.cu")
    dtypes = (np.float32, np.float16)

    def output_shape(self, batch: Shape, template: Shape) -> Shape:
        if not batch or len(template) != 4 or (known(template[0]) and template[0] != 1):
            raise ValueError("it needs a batch, then a template of shape 1 x C x H x W")
        return (batch[0], *template[1:])

    def launch(self, batch: Tensor, template: Tensor, y: Tensor) -> Launch:
        return Launch("batch_tile", template, y, y.size, template.size, threads=y.size)

    def tuned_launch(self, batch: Tensor, template: Tensor, y: Tensor) -> Launch | None:
        return tuned.batch_tile(template, y)

    def reference(self, batch: np.ndarray, template: np.ndarray) -> np.ndarray:
        count = self.infer_shapes([np.shape(batch), np.shape(template)])[0][0]
        return np.repeat(template, count, axis=0)

    def example_shapes(self) -> list[list[tuple[int, ...]]]:
        return [
            [(n, 2), (1, *item)] for n, item in [(2, (1, 4, 4)), (3, (2, 7, 5)), (5, (3, 8, 16))]
        ]
