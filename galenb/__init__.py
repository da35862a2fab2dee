"""A companion to two Alzheimer's papers: GALE's longitudinal enrichment and DIML's metric for staging."""

from galenb.cohort import Cohort
from galenb.datasets import load
from galenb.errors import NotApplicable
from galenb.prepare import ICVAdjuster, include
from galenb.trajectory.summary import Trajectory

__all__ = ["Cohort", "ICVAdjuster", "NotApplicable", "Trajectory", "include", "load"]
