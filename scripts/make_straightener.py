"""Write data/straightener.onnx: a small network that turns tilted digits upright. Needs PyTorch.

It is a spatial transformer, left as PyTorch's exporter writes it, for the lesson on a model of
one's own. It learns from the last 9,000 MNIST test images, so the first 1,000 are new to it.
"""

from pathlib import Path

import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from trtkit import mnist

STEPS = 2500
BATCH = 64
MOST_TILT = 0.9  # radians


class Straightener(nn.Module):
    """Looks at an image, chooses an affine map, and resamples the image by it."""

    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Conv2d(1, 8, 5, stride=2)
        self.second = nn.Conv2d(8, 16, 5, stride=2)
        self.choose = nn.Conv2d(16, 6, 4)

    def theta(self, image: Tensor) -> Tensor:
        """A 2x3 matrix for each image."""
        x = functional.silu(self.first(image))
        x = self.second(x)
        x = x * torch.sigmoid(1.702 * x)
        return self.choose(x).view(-1, 2, 3)

    def forward(self, image: Tensor) -> Tensor:
        """The images, upright."""
        return warp(image, self.theta(image))


def warp(image: Tensor, theta: Tensor) -> Tensor:
    """Each image, resampled by its matrix."""
    grid = functional.affine_grid(theta, [image.shape[0], 1, 28, 28], align_corners=False)
    return functional.grid_sample(image, grid, align_corners=False)


def rotations(angles: Tensor) -> Tensor:
    """The matrix for each angle."""
    cos, sin, zero = angles.cos(), angles.sin(), torch.zeros_like(angles)
    return torch.stack([cos, -sin, zero, sin, cos, zero], dim=1).view(-1, 2, 3)


def train() -> Straightener:
    """Tilt digits at random, and learn the matrix that tilts them back."""
    torch.manual_seed(0)
    images = torch.tensor(mnist.test_set()[0][1000:])
    network = Straightener()
    optimizer = torch.optim.Adam(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=STEPS)
    for _ in range(STEPS):
        angles = MOST_TILT * (2 * torch.rand(BATCH) - 1)
        tilted = warp(images[torch.randint(len(images), [BATCH])], rotations(angles))
        loss = functional.mse_loss(network.theta(tilted), rotations(-angles))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
    return network.eval()


if __name__ == "__main__":
    path = Path(__file__).parents[1] / "data" / "straightener.onnx"
    torch.onnx.export(
        train(),
        (torch.zeros(2, 1, 28, 28),),
        path,
        input_names=["image"],
        output_names=["upright"],
        dynamic_axes={"image": {0: "batch"}, "upright": {0: "batch"}},
        opset_version=20,
        dynamo=False,  # the newer exporter spells AffineGrid out in many small nodes
    )
    onnx.checker.check_model(path, full_check=True)
