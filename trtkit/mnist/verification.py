"""Run digits through an engine, and judge its answers."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from trtkit.engine import Engine
from trtkit.errors import InputError
from trtkit.mnist.data import sample_digit

CONFIDENCE = 0.9


def softmax(logits: np.ndarray) -> np.ndarray:
    """Probabilities from logits, along the last axis.

    Taking off the maximum changes nothing, but keeps exp from overflowing.
    """
    logits = np.asarray(logits, np.float64)
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


@dataclass(frozen=True)
class Reading:
    """What the network made of one picture."""

    name: str
    image: np.ndarray = field(repr=False)
    probabilities: np.ndarray = field(repr=False)
    expected: int | None  # None for a picture with no label

    @property
    def digit(self) -> int:
        """The most probable one."""
        return int(self.probabilities.argmax())

    @property
    def passed(self) -> bool:
        """Whether it is sure and, if the picture has a label, right."""
        return self.expected in (None, self.digit) and bool(
            self.probabilities[self.digit] > CONFIDENCE
        )


def batch_range(engine: Engine, profile: int) -> tuple[int, int]:
    """The smallest and largest batch of a profile, once the engine is seen to be one for digits."""
    tensors = engine.io_tensors(profile)
    shapes = [tensor.shape[1:] for tensor in tensors]
    if shapes != [(1, 28, 28), (10,)] or tensors[0].dtype.kind != "f":
        raise InputError(
            f"An engine for digits takes Nx1x28x28 and gives Nx10, but this has {tensors}. "
            "Make one with `trtkit build`."
        )
    return tensors[0].range.min[0], tensors[0].range.max[0]


def classify(
    engine: Engine, images: Sequence[np.ndarray] | np.ndarray, profile: int = 0
) -> np.ndarray:
    """Probabilities for any number of 28x28 images, split or padded to fit the profile."""
    smallest, largest = batch_range(engine, profile)
    batch = np.asarray(images, engine.io_tensors(profile)[0].dtype)
    if batch.shape[-2:] != (28, 28) or not batch.size:
        raise InputError(
            f"Expected 28x28 images, but got shape {batch.shape}. "
            "mnist.read_digit prepares a picture."
        )
    batch = batch.reshape(-1, 1, 28, 28)
    logits = []
    for start in range(0, len(batch), largest):
        part = batch[start : start + largest]
        padded = np.resize(part, (max(len(part), smallest), 1, 28, 28))
        logits.append(engine(padded, profile=profile)[: len(part)])
    return softmax(np.concatenate(logits))


def answers(
    engine: Engine, profile: int, images: list[tuple[str, np.ndarray]], random: np.random.Generator
) -> list[Reading]:
    """For these named images, or with none, for one batch of sample digits drawn at random."""
    labels: list[int | None] = [None] * len(images)
    if not images:
        digits = random.integers(10, size=batch_range(engine, profile)[0]).tolist()
        images = [(f"{digit}.pgm", sample_digit(digit)) for digit in digits]
        labels = digits
    rows = classify(engine, [image for _, image in images], profile)
    return [
        Reading(name, image, row, label)
        for (name, image), row, label in zip(images, rows, labels, strict=True)
    ]
