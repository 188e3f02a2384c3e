"""Train the MNIST network and write everything in data/.

    python scripts/train_mnist.py FOLDER

FOLDER holds the four uncompressed IDX files of MNIST. Needs PyTorch; uses a GPU if there is one.
The training images are MNIST's 60,000 and synthetic ones from strokes.py. The defaults are those of
the shipped network; docs/digits.md says how that run was chosen.
"""

import argparse
import hashlib
from pathlib import Path

import numpy as np
import onnx
import strokes
import torch
from onnx import helper, numpy_helper
from PIL import Image
from torch import nn
from torch.nn import functional

SHA256 = {
    "train-images-idx3-ubyte": "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
    "train-labels-idx1-ubyte": "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
    "t10k-images-idx3-ubyte": "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
    "t10k-labels-idx1-ubyte": "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
}
BATCH = 256


def read_idx(folder: Path, name: str) -> np.ndarray:
    content = (folder / name).read_bytes()
    if hashlib.sha256(content).hexdigest() != SHA256[name]:
        raise SystemExit(f"{folder / name} is not the MNIST file of that name: its SHA-256 differs.")
    if "images" in name:
        return np.frombuffer(content, np.uint8, offset=16).reshape(-1, 28, 28)
    return np.frombuffer(content, np.uint8, offset=8)


def network() -> nn.Sequential:
    return nn.Sequential(
        *(nn.Conv2d(1, 8, 5, padding=2), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(8, 16, 5, padding=2), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(3)),
        *(nn.Flatten(), nn.Linear(256, 10)),
    )


def warp(images: torch.Tensor) -> torch.Tensor:
    """Give each image its own small random rotation, shear, scale and shift."""
    reach = torch.tensor([[0.10, 0.17, 0.10], [0.17, 0.10, 0.10]])
    theta = torch.eye(2, 3) + reach * (2 * torch.rand(len(images), 2, 3) - 1)
    grid = functional.affine_grid(theta.to(images.device), list(images.shape), align_corners=False)
    return functional.grid_sample(images, grid, align_corners=False)


def train(net: nn.Sequential, images: torch.Tensor, labels: torch.Tensor, epochs: int) -> None:
    steps = len(images) // BATCH
    optimizer = torch.optim.AdamW(net.parameters(), weight_decay=0.03, fused=images.is_cuda)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.015, total_steps=epochs * steps)
    for epoch in range(epochs):
        total = torch.zeros((), device=images.device)
        warped = torch.cat([warp(part) for part in images.split(10_000)])
        order = torch.randperm(len(images), device=images.device)
        for batch in order[: steps * BATCH].view(steps, BATCH):
            loss = functional.cross_entropy(net(warped[batch]), labels[batch])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            total += loss.detach()
        print(f"epoch {epoch + 1}: loss {total.item() / steps:.4f}", flush=True)


def int8_scales(net: nn.Sequential, images: torch.Tensor) -> dict[str, str]:
    """The step that maps the largest value that each pool receives to 127."""
    return {
        f"int8_scale.{pool}": repr(max(net[:end](part).max().item() for part in images.split(1000)) / 127)
        for pool, end in (("pool1", 3), ("pool2", 7))
    }


def export(net: nn.Sequential) -> onnx.ModelProto:
    """Write the graph out by hand, so that its tensors have names worth showing in a lesson."""
    layers = {
        "conv1": nn.utils.fuse_conv_bn_eval(net[0], net[1]),
        "conv2": nn.utils.fuse_conv_bn_eval(net[4], net[5]),
        "dense": net[9],
    }
    weights = [
        numpy_helper.from_array(value.detach().cpu().contiguous().numpy(), f"{name}.{part}")
        for name, layer in layers.items()
        for part, value in layer.named_parameters()
    ]
    nodes, previous = [], "image"
    for number, window in ((1, [2, 2]), (2, [3, 3])):
        conv, relu, pool = (f"{kind}{number}" for kind in ("conv", "relu", "pool"))
        inputs = [previous, f"{conv}.weight", f"{conv}.bias"]
        nodes += [
            helper.make_node("Conv", inputs, [conv], conv, kernel_shape=[5, 5], pads=[2] * 4),
            helper.make_node("Relu", [conv], [relu], relu),
            helper.make_node("MaxPool", [relu], [pool], pool, kernel_shape=window, strides=window),
        ]
        previous = pool
    nodes += [
        helper.make_node("Flatten", [previous], ["features"], "flatten"),
        helper.make_node("Gemm", ["features", "dense.weight", "dense.bias"], ["logits"], "dense", transB=1),
    ]
    image = helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, ["batch", 1, 28, 28])
    logits = helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, ["batch", 10])
    graph = helper.make_graph(nodes, "mnist", [image], [logits], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--epochs", type=int, default=60)
    parser.add_argument("--synthetic", type=int, default=12_000, help="how many digits to draw")
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[1] / "data")
    options = parser.parse_args()
    images, labels, test_images, test_labels = (read_idx(options.folder, name) for name in SHA256)
    drawn, drawn_labels = strokes.draw_many(options.synthetic, np.random.default_rng(options.seed))
    images, labels = np.concatenate([images, drawn]), np.concatenate([labels, drawn_labels])
    device = "cuda" if torch.cuda.is_available() else "cpu"

    def as_input(pixels: np.ndarray) -> torch.Tensor:
        return torch.tensor(pixels[:, None], device=device) / 255

    torch.manual_seed(options.seed)
    net = network().to(device, memory_format=torch.channels_last)
    train(net, as_input(images), torch.tensor(labels, device=device).long(), options.epochs)
    net.eval()
    with torch.no_grad():
        model = export(net)
        helper.set_model_props(model, int8_scales(net, as_input(images)))
        answers = net(as_input(test_images)).argmax(1).cpu().numpy()
    print(f"test accuracy {np.mean(answers == test_labels):.2%}")

    onnx.save(model, options.out / "mnist.onnx")
    np.savez_compressed(options.out / "mnist_test.npz", images=test_images, labels=test_labels)
    for digit in range(10):
        sample = test_images[test_labels == digit][1]  # the second of each, as the first 3 is close to an 8
        Image.fromarray(255 - sample).save(options.out / f"{digit}.pgm")


if __name__ == "__main__":
    main()
