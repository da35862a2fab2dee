"""What is known of a cohort besides its measurements."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class About:
    """A cohort's name, and what was declared of its columns. It holds no participant rows or ids."""

    name: str = "cohort"
    simulated: bool = False
    credit: str = ""
    stages: tuple[Any, ...] = ()  # diagnoses from healthy to worst; empty when the order is unknown
    static: tuple[str, ...] = ()  # modalities that hold at every visit
    volumes: tuple[str, ...] = ()  # features to adjust for ICV
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # a score's lowest and highest value
    structures: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # a DIML structure's columns, summed
    trust: tuple[str, ...] = ()  # columns whose odd values are real; a role such as "time" stands for its column
    palindromic: tuple[str, ...] = ()  # A/T and C/G SNPs, whose names do not tell the strand
    planted: tuple[str, ...] = ()  # features that the simulator ties to the disease
    min_follow_ups: int = 0  # the inclusion rule for GALE's tables
    intake: tuple[tuple[str, str, int], ...] = ()  # (source, what happened, how many)

    @property
    def label(self) -> str:
        """The name as captions give it, which always says when the data are simulated."""
        return f"{self.name} (simulated)" if self.simulated and "simulated" not in self.name.lower() else self.name
