"""The course's figures. They have their own white ground, so they read the same in light and dark themes.

None touches pyplot, so none is left open or shown twice.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from trtkit.kernel import Launch
from trtkit.pictures import Picture, draw_grid, new_figure, picture
from trtkit.pictures import comparison as comparison
from trtkit.plugin.tracing import Event

# Okabe and Ito's colours, which stay distinct with any common colour blindness.
BLUE, ORANGE, GREEN, PINK, SKY, RED, GREY = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#cc79a7",
    "#56b4e9",
    "#d55e00",
    "#999999",
)


def grids(named: dict[str, np.ndarray], *, same_scale: bool = True) -> Picture:
    """2-D arrays side by side."""
    planes = {
        name: np.atleast_2d(np.squeeze(values)).astype(float) for name, values in named.items()
    }
    limits = {
        "vmin": min(map(np.nanmin, planes.values())),
        "vmax": max(map(np.nanmax, planes.values())),
    }
    figure = new_figure(min(10.5, 3.4 * len(planes)), 3)
    for axes, (name, values) in zip(
        figure.subplots(1, len(planes), squeeze=False)[0], planes.items(), strict=True
    ):
        image = draw_grid(axes, values, name, **(limits if same_scale else {}))
        if max(values.shape) > 10:
            figure.colorbar(image, shrink=0.7)
    return picture(figure, ", ".join(named))


def draw_probabilities(axes: Any, probabilities: np.ndarray) -> Any:
    axes.set(xlabel="digit", ylabel="probability", xticks=range(10), ylim=(0, 1.02))
    return axes.bar(range(10), probabilities, color=BLUE)


def prediction(image: np.ndarray, probabilities: np.ndarray, ran_on: str) -> Picture:
    figure = new_figure(7, 2.8)
    left, right = figure.subplots(1, 2, width_ratios=[1, 1.6])
    draw_grid(left, np.reshape(image, (28, 28)), "input", cmap="gray")
    draw_probabilities(right, probabilities)
    figure.suptitle(f"Read as {np.argmax(probabilities)} on {ran_on}", fontsize=10)
    return picture(
        figure, f"A digit, read as {np.argmax(probabilities)}, and its ten probabilities"
    )


def digits(images: np.ndarray, titles: Sequence[str], ran_on: str) -> Picture:
    figure = new_figure(1.15 * len(images), 1.8)
    for axes, image, title in zip(
        figure.subplots(1, len(images), squeeze=False)[0], images, titles, strict=True
    ):
        axes.imshow(np.reshape(image, (28, 28)), cmap="gray")
        axes.set_title(title, fontsize=9, parse_math=False)
        axes.axis("off")
    figure.supxlabel(f"on {ran_on}", fontsize=9)
    return picture(figure, "; ".join(titles))


def confusion(labels: np.ndarray, predicted: np.ndarray, ran_on: str) -> Picture:
    counts = np.bincount(10 * labels + predicted, minlength=100).reshape(10, 10)
    figure = new_figure(5.2, 4.8)
    axes = figure.subplots()
    axes.imshow(np.log1p(counts), cmap="Blues")
    for (row, column), count in np.ndenumerate(counts):
        ink = "white" if count**2 > counts.max() else "black"
        axes.text(column, row, str(count or ""), ha="center", va="center", color=ink, fontsize=8)
    axes.set(xlabel="predicted digit", ylabel="true digit", xticks=range(10), yticks=range(10))
    axes.set_title(f"{np.mean(labels == predicted):.2%} right\non {ran_on}", fontsize=9)
    return picture(figure, "The confusion matrix")


def threads(count: int, block: int) -> Picture:
    """Which thread of which block gets each of `count` elements."""
    blocks = Launch("", threads=count, block=block).blocks
    figure = new_figure(0.6 * block + 3, 0.5 * blocks + 0.9)
    axes, index = figure.subplots(), np.arange(blocks * block).reshape(blocks, block)
    for (row, column), i in np.ndenumerate(index):
        box = {"boxstyle": "square,pad=0.4", "fc": SKY if i < count else ORANGE, "ec": "none"}
        axes.text(column, row, f"{i:2}", ha="center", va="center", family="monospace", bbox=box)
    axes.set(xlabel="threadIdx.x", ylabel="blockIdx.x", xticks=range(block), yticks=range(blocks))
    axes.set(xlim=(-0.6, block - 0.4), ylim=(blocks - 0.4, -0.6))
    key = [Patch(color=SKY, label="has an element"), Patch(color=ORANGE, label="spare: i >= n")]
    figure.legend(handles=key, loc="outside right center", frameon=False)
    return picture(figure, f"{blocks} blocks of {block} threads cover {count} elements")


def timeline(events: Sequence[Event]) -> Picture:
    """A trace, one lane for each step, marked by who made the call."""
    lanes = ["create", "shapes", "serialize", "load", "launch"]
    figure = new_figure(9, 2.8)
    axes = figure.subplots()
    axes.plot(
        range(len(events)),
        [lanes.index(event.step) for event in events],
        color=GREY,
        lw=0.8,
        zorder=0,
    )
    callers = dict.fromkeys(event.caller for event in events)
    for caller, colour, marker in zip(
        callers, (BLUE, ORANGE, GREEN, PINK, RED, SKY), "osD^vP", strict=False
    ):
        points = [
            (n, lanes.index(event.step)) for n, event in enumerate(events) if event.caller == caller
        ]
        x, y = np.transpose(points)
        axes.scatter(x, y, color=colour, marker=marker, s=70, label=caller)
    axes.set(
        xlabel="order of calls", ylabel="step", yticks=range(5), yticklabels=lanes, ylim=(4.5, -0.5)
    )
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside right center", title="called by", frameon=False)
    return picture(figure, "The steps of a plugin's life, in order")


def bench_chart(report: dict[str, Any]) -> Picture:
    """Each peer's time over ours, from the JSON of `trtkit bench`. Right of the line, ours is faster."""
    rows = [row for row in report["rows"] if row["peers"]]
    figure = new_figure(9, 1.5 + 0.27 * len(rows))
    axes = figure.subplots()
    axes.axvline(1, color="black", lw=1)
    peers = ("copy", "torch", "torch.compile", "tensorrt", "onnxruntime")
    for peer, colour, marker in zip(peers, (GREY, ORANGE, RED, GREEN, BLUE), "sovD^", strict=True):
        if points := [
            (row["peers"][peer] / row["us"], n)
            for n, row in enumerate(rows)
            if peer in row["peers"]
        ]:
            axes.scatter(
                *np.transpose(points), color=colour, marker=marker, label=peer, zorder=3, alpha=0.85
            )
    labels = [f"{row['case']} {row['dtype']} ({row['us']:,.0f} µs)" for row in rows]
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:.3g}x")
    axes.set(
        xlabel="peer's time / trtkit's time (right of the line: trtkit is faster)",
        ylabel="case (trtkit's time)",
    )
    axes.set(
        yticks=range(len(rows)),
        yticklabels=labels,
        ylim=(len(rows) - 0.4, -0.6),
        title=report["device"],
    )
    axes.grid(color="#e5e5e5")
    if rows:
        figure.legend(loc="outside upper right", ncols=5, frameon=False)
    return picture(figure, f"Speed against each peer on {report['device']}")
