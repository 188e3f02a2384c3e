"""What a check concludes, as text and as a notebook display."""

import html
from dataclasses import dataclass, field

import numpy as np

COLOURS = {"Passed": "#009e73", "Not yet": "#d55e00", "To do": "#0072b2"}


@dataclass(frozen=True, repr=False)
class Verdict:
    """True if it passed, so `assert trtkit.check(plugin)` makes a test."""

    status: str  # one of COLOURS
    message: str
    mistake: str | None = None  # the likely one, in a few words
    arrays: tuple[np.ndarray, np.ndarray] | None = field(
        default=None, compare=False
    )  # expected and actual

    @property
    def passed(self) -> bool:
        return self.status == "Passed"

    def __bool__(self) -> bool:
        return self.passed

    @property
    def headline(self) -> str:
        return f"{self.status}: {self.mistake}." if self.mistake else f"{self.status}."

    def __repr__(self) -> str:
        return f"{self.headline} {self.message}"

    def _repr_html_(self) -> str:
        from trtkit.teach.plots import comparison

        return (
            f'<div style="border-left:5px solid {COLOURS[self.status]};padding:2px 10px">'
            f"<b>{html.escape(self.headline)}</b>"
            f'<pre style="white-space:pre-wrap;word-break:normal">{html.escape(self.message)}</pre>'
            f"{comparison(*self.arrays).html() if self.arrays else ''}</div>"
        )


def not_yet(
    mistake: str, message: str, arrays: tuple[np.ndarray, np.ndarray] | None = None
) -> Verdict:
    return Verdict("Not yet", message, mistake, arrays)
