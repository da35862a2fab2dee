"""What is known of a cohort besides its measurements."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class About:
    """A cohort's name, and what was declared of its columns. It holds no participant rows or ids.

    `Cohort.from_frame` and `read_cohort` fill it in, and a cohort keeps it as `cohort.about`.

    Attributes
    ----------
    name : str, default="cohort"
        The cohort's name. `label` is its form for captions.
    simulated : bool, default=False
        Whether the data are made up.
    credit : str, default=""
        Whom captions credit for the data.
    stages : tuple, default=()
        The diagnoses from healthy to worst. It is empty when the order is unknown.
    static : tuple of str, default=()
        The modalities that hold at every visit.
    volumes : tuple of str, default=()
        The features to adjust for ICV.
    ranges : mapping of str to (float, float), default={}
        A score's lowest and highest value.
    structures : mapping of str to tuple of str, default={}
        The features that sum to each of DIML's structures.
    trust : tuple of str, default=()
        The columns whose odd values are real. A role such as "time" stands for its column.
    palindromic : tuple of str, default=()
        The A/T and C/G SNPs, whose names do not tell the strand.
    planted : tuple of str, default=()
        The features that the simulator ties to the disease.
    min_follow_ups : int, default=0
        The follow-up scans that `include` asks of a subject. 0 turns that rule off.
    intake : tuple of (str, str, int), default=()
        What reading counted, such as dropped rows, each as (source, what happened, how many).
    deaths : bool, default=False
        Whether deaths were recorded at all. If not, a subject with no time of death may well have died.

    Examples
    --------
    >>> import galenb
    >>> about = galenb.load("oasis2").about
    >>> about.label, about.stages
    ('OASIS-2', ('CDR 0', 'CDR 0.5', 'CDR 1+'))
    """

    name: str = "cohort"
    simulated: bool = False
    credit: str = ""
    stages: tuple[Any, ...] = ()
    static: tuple[str, ...] = ()
    volumes: tuple[str, ...] = ()
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    structures: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    trust: tuple[str, ...] = ()
    palindromic: tuple[str, ...] = ()
    planted: tuple[str, ...] = ()
    min_follow_ups: int = 0
    intake: tuple[tuple[str, str, int], ...] = ()
    deaths: bool = False

    @property
    def label(self) -> str:
        """The name as captions give it, which always says when the data are simulated."""
        return f"{self.name} (simulated)" if self.simulated and "simulated" not in self.name.lower() else self.name
