"""A built engine as plain data: what `build` makes, a file holds and an executor runs."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

Shape = tuple[int, ...]


class Range(NamedTuple):
    """The shapes that one tensor has in one profile. TensorRT tunes for `opt`."""

    min: Shape
    opt: Shape
    max: Shape

    def holds(self, shape: Shape) -> bool:
        return len(shape) == len(self.min) and all(
            low <= size <= high for low, size, high in zip(self.min, shape, self.max, strict=True)
        )

    def __str__(self) -> str:
        sizes = (
            f"{low}" if low == high else f"({low} to {high})"
            for low, high in zip(self.min, self.max, strict=True)
        )
        return "x".join(sizes).replace("-1", "?") or "scalar"


Profile = dict[str, Range]


@dataclass(frozen=True)
class StoredPlugin:
    data: bytes  # from Plugin.serialize
    module: str  # where its class was defined, to tell the user what to import


@dataclass(frozen=True)
class Stage:
    """Either one plugin, or a stretch of layers. A full TensorRT plan is layers with plugins inside."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    operators: tuple[str, ...]
    layers: bytes | None = field(default=None, repr=False)  # a TensorRT plan, or ONNX for the CPU
    plugins: tuple[StoredPlugin, ...] = field(default=(), repr=False)


@dataclass(frozen=True)
class Target:
    """What plans were built with and for. None: it does not matter, or is not known."""

    backend: str
    tensorrt_version: str | None = None
    gpu: str | None = None
    system: str | None = None


@dataclass(frozen=True)
class Program:
    target: Target
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    dtypes: dict[str, np.dtype]  # these two cover every tensor that enters or leaves a stage
    profiles: tuple[Profile, ...]
    stages: tuple[Stage, ...]
    staged: bool = True
    model: bytes | None = field(default=None, repr=False)  # the source, to rebuild from

    @property
    def has_plugins_inside_a_plan(self) -> bool:
        return any(stage.layers and stage.plugins for stage in self.stages)

    def input_profiles(self) -> list[Profile]:
        return [{name: profile[name] for name in self.inputs} for profile in self.profiles]

    def io_tensors(self, profile: int) -> list["IOTensor"]:
        named = [
            *((name, "input") for name in self.inputs),
            *((name, "output") for name in self.outputs),
        ]
        return [
            IOTensor(name, way, self.dtypes[name], self.profiles[profile][name])
            for name, way in named
        ]


@dataclass(frozen=True)
class IOTensor:
    name: str
    direction: str
    dtype: np.dtype
    range: Range

    @property
    def shape(self) -> Shape:
        """The largest in the profile, for which its buffer is made. -1 is a size that depends on the data."""
        return self.range.max

    @property
    def nbytes(self) -> int | None:
        return (
            None
            if -1 in self.shape
            else int(np.prod(self.shape, dtype=object)) * self.dtype.itemsize
        )

    def __repr__(self) -> str:
        return f"<{self.direction} {self.name}: {self.dtype} {self.range}, {self.nbytes} bytes>"
