"""An explorer's line of text: what it shows, or what went wrong."""

import html
from dataclasses import dataclass

from trtkit.errors import TrtkitError


@dataclass(frozen=True)
class Status:
    """A headline and its detail. Either may be empty."""

    headline: str = ""
    detail: str = ""
    is_error: bool = False

    @classmethod
    def of(cls, error: Exception) -> "Status":
        """Return the status for an exception, which a notebook would hide in a callback."""
        kind = "" if isinstance(error, TrtkitError) else f"{type(error).__name__}: "
        return cls("Error", f"{kind}{error}", is_error=True)

    def html(self) -> str:
        """Return it escaped and inside <code>, so that a name is neither markup nor mathematics."""
        kind = 'class="error" role="alert"' if self.is_error else 'role="status"'
        headline = f'<b class="headline">{html.escape(self.headline)}</b>'
        return f"<div {kind}>{headline}<code>{html.escape(self.detail)}</code></div>"

    def __str__(self) -> str:
        return f"{self.headline}\n{self.detail}".strip()


INTERRUPTED = Status("Error", "The run was interrupted. Look for an endless loop.", is_error=True)
