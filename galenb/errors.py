"""The errors that galenb adds to ValueError, and the wording that they share."""

from collections.abc import Iterable
from difflib import get_close_matches


class NotApplicable(ValueError):
    """The cohort lacks what an experiment needs. A notebook shows the reason and carries on."""


def nearest(name: object, known: Iterable[object]) -> str:
    """A hint to end a message with: the known name that is most like `name`, or nothing."""
    by_case = {str(k).casefold(): k for k in known}
    match = get_close_matches(str(name).casefold(), by_case, n=1)
    return f" Did you mean {by_case[match[0]]!r}?" if match else ""
