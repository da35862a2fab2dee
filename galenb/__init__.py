"""A companion to two Alzheimer's papers: GALE's longitudinal enrichment and DIML's metric for staging."""

from galenb.baseline import Baseline
from galenb.cohort import Cohort
from galenb.datasets import load
from galenb.errors import NotApplicable
from galenb.experiments.forecasting import compare
from galenb.experiments.vectors import compare_vectors
from galenb.gale.estimator import GALE
from galenb.io import read_cohort
from galenb.io.models import load_model, save_model
from galenb.metric.diml import DIML
from galenb.metric.lmnn import LMNN
from galenb.metric.rca import RCA
from galenb.prepare import ICVAdjuster, include
from galenb.report.outputs import read_tables
from galenb.trajectory.forecaster import Forecaster
from galenb.trajectory.progression import Progression
from galenb.trajectory.stager import Stager
from galenb.trajectory.summary import Trajectory

__all__ = [
    "DIML",
    "GALE",
    "LMNN",
    "RCA",
    "Baseline",
    "Cohort",
    "Forecaster",
    "ICVAdjuster",
    "NotApplicable",
    "Progression",
    "Stager",
    "Trajectory",
    "compare",
    "compare_vectors",
    "include",
    "load",
    "load_model",
    "read_cohort",
    "read_tables",
    "save_model",
]
