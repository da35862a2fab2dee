"""Subjects, their visits and what was measured at each: the one data type."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from galenb.about import About
from galenb.errors import NotACohort, NotAMatrix, NotApplicable, nearest
from galenb.fingerprint import fingerprint
from galenb.intake import arguments, frames
from galenb.intake.cells import name_key
from galenb.intake.columns import Reader
from galenb.intake.log import WHOLE, Log
from galenb.intake.stages import Numbered, Stages
from galenb.intake.visits import Roles, arrange


@dataclass(frozen=True, eq=False, repr=False)
class Cohort:
    """Subjects, their visits, and what was measured at each. Build one with `from_frame`, `read_cohort` or `load`.

    Subjects come for different numbers of visits, so a cohort is not a matrix. It is a few tables that share their
    rows: one row for each visit, sorted by subject and then by time. `first` and `last` point to each subject's rows,
    so `cohort.diagnosis[cohort.first]` is everyone's diagnosis at baseline.

    To scikit-learn, a cohort is a list of subjects. `len(cohort)` counts them, and `cohort[rows]` selects some, with
    all their visits, by positions, a slice or a mask. So a fold never splits a subject. To cut histories short, use
    `until` or `hold_out`.

    Attributes
    ----------
    subjects : ndarray of shape (n_subjects,)
        The ids. Row i of every result belongs to `subjects[i]`.
    owner : ndarray of shape (n_visits,)
        For each visit, its subject's position in `subjects`.
    time : ndarray of shape (n_visits,)
        Years since the subject's baseline, which is their earliest visit.
    diagnosis : ndarray of shape (n_visits,)
        The stage at each visit, or None where it is unknown.
    icv : ndarray of shape (n_visits,)
        The intracranial volume, or NaN.
    site : ndarray of shape (n_visits,)
        Where each visit took place, as text, or None where that is unknown. No model reads it.
    death : ndarray of shape (n_visits,)
        The years from the subject's baseline to their death, the same on all their rows. It is NaN for a subject who
        is not known to have died. It is an outcome, and never an input to a model.
    features : DataFrame of shape (n_visits, n_features)
        The markers, such as brain volumes and genotypes, in the order of `modalities`. A gap is NaN.
        A cohort of scores alone has no columns here.
    scores : DataFrame of shape (n_visits, n_scores)
        The results of tests, such as MMSE. A gap is NaN.
    covariates : DataFrame of shape (n_visits, n_covariates)
        Age, sex and the like: floats for a number, and text for a category. They are in no modality.
    shapes : DataFrame of shape (n_visits, n_shapes)
        How this visit's hippocampal masks compare with the baseline's. Without masks, it has no columns.
    modalities : mapping of str to tuple of str
        Each kind of marker, such as "MRI" or "SNP", with its columns in `features`.
    about : About
        The cohort's name and what was declared of it, such as the order of its stages.
    first, last : ndarray of shape (n_subjects,)
        The row of each subject's baseline, and of their latest visit.
    n_visits : ndarray of shape (n_subjects,)
        Each subject's number of visits.
    sites : ndarray of shape (n_subjects,)
        Each subject's earliest known site, or None.
    changing : list of str
        The modalities that are not static.
    fingerprint : str
        A hash of everything in the cohort.

    Examples
    --------
    >>> import pandas as pd
    >>> from galenb import Cohort
    >>> table = pd.DataFrame({"id": ["a", "a", "a", "b"], "years": [0, 1, 2, 0], "hip": [7.1, 7.0, 6.8, 6.2]})
    >>> cohort = Cohort.from_frame(table, subject="id", time="years", modalities={"MRI": ["hip"]})
    >>> len(cohort), cohort.first.tolist(), cohort.last.tolist()
    (2, [0, 3], [2, 3])
    >>> cohort.features["hip"][cohort.last].tolist()
    [6.8, 6.2]
    >>> baselines = cohort.until(cohort.first)
    >>> baselines.features["hip"].tolist()
    [7.1, 6.2]
    """

    subjects: np.ndarray
    owner: np.ndarray
    time: np.ndarray
    diagnosis: np.ndarray
    icv: np.ndarray
    site: np.ndarray
    death: np.ndarray
    features: pd.DataFrame
    scores: pd.DataFrame
    covariates: pd.DataFrame
    shapes: pd.DataFrame
    modalities: Mapping[str, tuple[str, ...]]
    about: About = field(default_factory=About)

    @classmethod
    def from_frame(
        cls,
        table: pd.DataFrame,
        *,
        subject: str,
        time: str,
        modalities: Mapping[str, Sequence[str]] | None = None,
        time_unit: str | None = None,
        date_order: str | None = None,
        times: Mapping[Any, Any] | None = None,
        scores: Sequence[str] = (),
        ranges: Mapping[str, tuple[float, float]] | None = None,
        diagnosis: str | None = None,
        stages: Stages = (),
        onset: str | None = None,
        covariates: Sequence[str] = (),
        categories: Sequence[str] = (),
        static: Sequence[str] = (),
        icv: str | None = None,
        site: str | None = None,
        death: str | None = None,
        volumes: Sequence[str] = (),
        structures: Mapping[str, Sequence[str]] | None = None,
        shapes: Sequence[str] = (),
        missing: Sequence[Any] | Mapping[str, Any] = (),
        censored: Sequence[str] = (),
        trust: Sequence[str] = (),
        exact_ids: bool = False,
        name: str = "cohort",
        simulated: bool = False,
        credit: str = "",
        min_follow_ups: int = 0,
        palindromic: Sequence[str] = (),
        planted: Sequence[str] = (),
        intake: Sequence[tuple[str, str, int]] = (),
    ) -> "Cohort":
        """Build a cohort from a table with one row per visit, in any order.

        The table gets the same checks as one in a study file, and an argument means what the study file's key of that
        name does. A list of columns may hold patterns with `*` and `?`.

        Parameters
        ----------
        table : DataFrame
            One row for each visit. Columns that no argument names are not read.
        subject : str
            The column of ids.
        time : str
            The column of times: numbers, dates, or visit codes such as "bl" and "m06".
        modalities : mapping of str to list of str or None, default=None
            Each kind of marker with its columns, as in `{"MRI": ["Hippocampus"]}`. The features keep this order.
            A cohort with no markers needs `scores`.
        time_unit : {"years", "months", "weeks", "days"} or None, default=None
            The unit of times that are numbers, where the column's name does not say.
        date_order : {"dmy", "mdy", "ymd"} or None, default=None
            How to read dates in which the day and the month could be swapped.
        times : mapping or None, default=None
            A time for each label that states none, as in `{"screening": 0, "final": 18}`.
        scores : list of str, default=()
            The columns of test results.
        ranges : mapping of str to (float, float) or None, default=None
            A score's lowest and highest value. A value outside is an error. Well-known scores have theirs already.
        diagnosis : str or None, default=None
            The column of diagnoses.
        stages : list or mapping, default=()
            The diagnoses from healthy to worst, or each stage with its labels, as in `{"well": 0, "ill": [0.5, 1]}`.
            Not needed for numbers, ordered categories, or names such as NC, MCI and AD.
        onset : str or None, default=None
            Where `diagnosis` only says who ever fell ill: the column that says when, in the terms of `time`. Earlier
            visits get the first of two `stages`. For the others it is blank, or the last time they were known well.
        covariates : list of str, default=()
            Columns such as age and sex. They may be numbers or categories.
        categories : list of str, default=()
            The covariates that are categories, though they hold numbers. A column of dtype `category` is one already.
        static : list of str, default=()
            The modalities that hold at every visit, such as genotypes. Any other value holds at its own visit alone.
        icv : str or None, default=None
            The column of intracranial volumes.
        site : str or None, default=None
            The column that says where each visit took place. It may be among the `covariates` too.
        death : str or None, default=None
            The column of times of death, blank for the living. It is in the terms of `time`: a date if that holds
            dates, an age if it holds ages, and so on. One of a subject's rows is enough. A yes/no flag is refused.
        volumes : list of str, default=()
            The features to adjust for ICV.
        structures : mapping of str to list of str or None, default=None
            The features that sum to each of DIML's structures, as in `{"Hippocampus": ["left", "right"]}`.
        shapes : list of str, default=()
            The columns of DIML's shape features, named as in `galenb.shapes.SHAPES`.
        missing : list or mapping of str to list, default=()
            Further codes for a gap, by column, as in `{"MMSE": [99]}`. A plain list holds for all but the time.
        censored : list of str, default=()
            The columns in which ">1700" or "89+" is read as that limit.
        trust : list of str, default=()
            The columns whose odd values are real, and must not be refused.
        exact_ids : bool, default=False
            Whether "007" and "7" are two subjects.
        name : str, default="cohort"
            The cohort's name in captions.
        simulated : bool, default=False
            Whether to label every result as simulated.
        credit : str, default=""
            Whom captions credit for the data.
        min_follow_ups : int, default=0
            The follow-up scans that `include` asks of a subject. 0 turns that rule off.
        palindromic : list of str, default=()
            The A/T and C/G SNPs, whose names do not tell the strand. `export` passes them on.
        planted : list of str, default=()
            The features that the simulator tied to the disease. `export` passes them on.
        intake : list of (str, str, int), default=()
            The counts from an earlier reading, each as (source, what happened, how many). `export` passes them on.

        Returns
        -------
        cohort : Cohort
            The visits, sorted by subject and then by time.

        Raises
        ------
        ValueError
            If an argument or the table fails a check. The message names the cause.

        Examples
        --------
        >>> import pandas as pd
        >>> from galenb import Cohort
        >>> table = pd.DataFrame({"id": [1, 1, 2], "month": [0, 6, 0], "hip": [7.1, 7.0, 6.2], "MMSE": [29, 99, 25]})
        >>> cohort = Cohort.from_frame(
        ...     table, subject="id", time="month", modalities={"MRI": ["hip"]}, scores=["MMSE"], missing={"MMSE": [99]}
        ... )
        >>> cohort.time.tolist(), cohort.score("MMSE").tolist()
        ([0.0, 0.5, 0.0], [29.0, nan, 25.0])
        """
        log = Log(WHOLE, in_study_file=False, intake=[(source, what, count) for source, what, count in intake])
        arguments.check(table, time_unit, date_order, stages, min_follow_ups)
        reader = Reader(
            log,
            missing=arguments.codes_by_column(missing),
            censored=arguments.names("censored", censored),
            categories=arguments.names("categories", categories),
            trust=arguments.names("trust", trust),
            time_unit=time_unit,
            date_order=date_order,
            times=arguments.mapping("times", times),
        )
        roles = Roles(
            modalities=arguments.groups("modalities", modalities),
            scores=arguments.names("scores", scores),
            covariates=arguments.names("covariates", covariates),
            shapes=arguments.names("shapes", shapes),
        )
        about = About(
            name=name,
            simulated=simulated,
            credit=credit,
            static=arguments.names("static", static),
            volumes=arguments.names("volumes", volumes),
            ranges=arguments.mapping("ranges", ranges),
            structures=arguments.groups("structures", structures),
            palindromic=arguments.names("palindromic", palindromic),
            planted=arguments.names("planted", planted),
            min_follow_ups=min_follow_ups,
            deaths=death is not None,
        )
        single = frames.Single(subject, time, diagnosis, icv, site, death, onset)
        visits, roles, about = frames.read(table, single, roles, about, stages, exact_ids, reader)
        return cls(**arrange(visits, roles, about, log))

    def __len__(self) -> int:
        return len(self.subjects)

    @property
    def shape(self) -> tuple[int]:
        """The tuple (n_subjects,), by which scikit-learn counts the subjects to split into folds."""
        return (len(self),)

    @cached_property
    def n_visits(self) -> np.ndarray:
        """Each subject's number of visits, the baseline included, as an array of shape (n_subjects,)."""
        return np.bincount(self.owner, minlength=len(self))

    @cached_property
    def first(self) -> np.ndarray:
        """The row of each subject's baseline, as an array of shape (n_subjects,)."""
        return np.cumsum(self.n_visits) - self.n_visits

    @property
    def last(self) -> np.ndarray:
        """The row of each subject's latest visit, as an array of shape (n_subjects,)."""
        return self.first + self.n_visits - 1

    @property
    def sites(self) -> np.ndarray:
        """Each subject's earliest known site, or None, as an array of shape (n_subjects,)."""
        earliest = self.earliest(self.site)[0]
        return earliest.to_numpy(object, na_value=None)

    @property
    def changing(self) -> list[str]:
        """The names of the modalities that were not declared static, and so can change between visits."""
        return [name for name in self.modalities if name not in self.about.static]

    @property
    def fingerprint(self) -> str:
        """A hash of all the cohort's values, its columns' names and order, and their types.

        It is worked out afresh each time, so it follows an edit in place. It is the same in every process.
        """
        arrays = [self.subjects, self.owner, self.time, self.diagnosis, self.icv, self.site, self.death]
        tables = [self.features, self.scores, self.covariates, self.shapes]
        stages = np.array(self.about.stages, dtype=object)  # as an array, so that their types count too
        return fingerprint([*arrays, *tables, dict(self.modalities), self.about, stages])

    def __getitem__(self, rows: Any) -> "Cohort":
        """The subjects at these positions, with all their visits."""
        chosen = np.atleast_1d(np.arange(len(self))[rows])
        counts = self.n_visits[chosen]
        owner = np.repeat(np.arange(len(chosen)), counts)
        new_first = np.cumsum(counts) - counts
        visit_number = np.arange(len(owner)) - new_first[owner]  # 0 at each baseline
        visits = self.first[chosen][owner] + visit_number
        return self._take(visits, owner, self.subjects[chosen])

    def _take(self, visits: np.ndarray, owner: np.ndarray, subjects: np.ndarray) -> "Cohort":
        """A cohort of these rows, given who owns them there."""
        parts = {name: getattr(self, name)[visits] for name in ("time", "diagnosis", "icv", "site", "death")}
        for name in ("features", "scores", "covariates", "shapes"):
            parts[name] = getattr(self, name).take(visits).reset_index(drop=True)
        return replace(self, subjects=subjects, owner=owner, **parts)

    def until(self, rows: np.ndarray) -> "Cohort":
        """Cut each subject's history short, so that nothing later can be read.

        Parameters
        ----------
        rows : ndarray of int of shape (n_subjects,)
            For each subject, the row of the last visit to keep. A row before their baseline, such as -1, drops them.

        Returns
        -------
        history : Cohort
            The visits up to and including those rows. A subject who loses a visit loses their `death` too, since it
            lies in their future.

        Examples
        --------
        >>> import galenb
        >>> cohort = galenb.load("oasis2")
        >>> two_visits = cohort.until(cohort.first + 1)
        >>> int(cohort.n_visits.max()), int(two_visits.n_visits.max())
        (5, 2)
        """
        visits = np.flatnonzero(np.arange(len(self.owner)) <= rows[self.owner])
        kept, owner = np.unique(self.owner[visits], return_inverse=True)
        history = self._take(visits, owner, self.subjects[kept])
        is_cut = history.n_visits < self.n_visits[kept]
        return replace(history, death=np.where(is_cut[owner], np.nan, history.death))

    def _site_and_death(self) -> dict[str, np.ndarray]:
        """Those of `site` and `death` that the cohort records, by name."""
        recorded = {"site": self.site} if pd.notna(self.site).any() else {}
        if self.about.deaths:
            recorded["death"] = self.death
        return recorded

    def last_where(self, mask: np.ndarray) -> np.ndarray:
        """Find each subject's latest visit at which something holds.

        Parameters
        ----------
        mask : ndarray of bool of shape (n_visits,)
            The visits at which it holds.

        Returns
        -------
        rows : ndarray of shape (n_subjects,)
            That visit's row, or -1 for a subject who has none. `until` takes these.

        Examples
        --------
        >>> import galenb
        >>> cohort = galenb.load("oasis2")
        >>> first_two_years = cohort.until(cohort.last_where(cohort.time <= 2))
        >>> bool(first_two_years.time.max() <= 2)
        True
        """
        rows = np.full(len(self), -1)
        np.maximum.at(rows, self.owner[mask], np.flatnonzero(mask))
        return rows

    def earliest(self, values: Any) -> pd.DataFrame:
        """Give each subject's first known value in each column of a table of visits.

        Parameters
        ----------
        values : DataFrame or ndarray of shape (n_visits,) or (n_visits, n_columns)
            A row for each visit, as in `covariates`.

        Returns
        -------
        earliest : DataFrame of shape (n_subjects, n_columns)
            It has a gap only where a subject never has the value.

        Examples
        --------
        >>> import galenb
        >>> cohort = galenb.load("oasis2")
        >>> cohort.earliest(cohort.covariates)["Age"].tolist()[:3]
        [87.0, 75.0, 88.0]
        """
        return pd.DataFrame(values).groupby(self.owner).first()

    def usual_wait(self) -> np.ndarray:
        """Give each subject's mean time between visits.

        Returns
        -------
        years : ndarray of shape (n_subjects,)
            It is 0 for a subject with a single visit.

        Examples
        --------
        >>> import galenb
        >>> cohort = galenb.load("oasis2")
        >>> cohort.usual_wait()[:3].round(1).tolist()
        [1.3, 2.6, 1.5]
        """
        return self.time[self.last] / np.maximum(self.n_visits - 1, 1)

    def score(self, name: str) -> np.ndarray:
        """Give one score at every visit.

        Parameters
        ----------
        name : str
            A column of `scores`.

        Returns
        -------
        values : ndarray of shape (n_visits,)
            NaN where the visit has no such score.

        Raises
        ------
        NotApplicable
            If the cohort has no score of that name.

        Examples
        --------
        >>> import galenb
        >>> cohort = galenb.load("oasis2")
        >>> cohort.score("MMSE")[cohort.first][:3].tolist()
        [27.0, 23.0, 28.0]
        """
        if name not in self.scores:
            known = list(self.scores)
            raise NotApplicable(f"The cohort has no score {name!r}; it has {known}.{nearest(name, known)}")
        return self.scores[name].to_numpy(float)

    def hold_out(self, score: str) -> tuple["Cohort", np.ndarray, np.ndarray]:
        """Hide each subject's last scored visit, to test a forecast of it.

        Subjects with no visit before a scored one are left out; the history's `subjects` says who remains.

        Parameters
        ----------
        score : str
            The score to forecast.

        Returns
        -------
        history : Cohort
            The visits before the hidden one.
        y : ndarray of shape (n_remaining,)
            The score at the hidden visit.
        horizon : ndarray of shape (n_remaining,)
            The years from the history's last visit to the hidden one.

        Raises
        ------
        NotApplicable
            If no subject has that score after their baseline.

        Examples
        --------
        >>> import galenb
        >>> cohort = galenb.load("oasis2")
        >>> history, y, horizon = cohort.hold_out("MMSE")
        >>> len(cohort), len(history), len(y)  # one subject has no MMSE after baseline
        (150, 149, 149)
        """
        values = self.score(score)
        target = self.last_where(~np.isnan(values))
        rows = target[target > self.first]
        if not len(rows):
            raise NotApplicable(f"No subject has a {score} score after their baseline, so none can be held out.")
        return self.until(target - 1), values[rows], self.time[rows] - self.time[rows - 1]

    def only(self, modalities: Sequence[str]) -> "Cohort":
        """Keep some modalities, at the same visits.

        Parameters
        ----------
        modalities : list of str
            Their names. The features come in this order.

        Returns
        -------
        cohort : Cohort
            It differs in `features` and `modalities` alone.

        Examples
        --------
        >>> import galenb
        >>> cohort = galenb.load("simulated", n_subjects=12, n_snps=24)
        >>> cohort.features.shape[1], cohort.only(["SNP"]).features.shape[1]
        (170, 24)
        """
        for name in modalities:
            if name not in self.modalities:
                raise ValueError(f"The cohort has no modality {name!r}.{nearest(name, self.modalities)}")
        kept = {name: self.modalities[name] for name in modalities}
        columns = [column for names in kept.values() for column in names]
        return replace(self, modalities=kept, features=self.features[columns])

    def sample(self, n: int, seed: int = 0) -> "Cohort":
        """Draw some subjects at random, without replacement.

        Parameters
        ----------
        n : int
            How many. A cohort with no more than this is returned whole.
        seed : int, default=0
            The same seed draws the same subjects.

        Returns
        -------
        cohort : Cohort
            Those subjects, in their present order.

        Examples
        --------
        >>> import galenb
        >>> cohort = galenb.load("oasis2")
        >>> len(cohort.sample(20)), len(cohort.sample(1000))
        (20, 150)
        """
        if n >= len(self):
            return self
        shuffled = np.random.default_rng(seed).permutation(len(self))
        return self[np.sort(shuffled[:n])]

    def to_frame(self) -> pd.DataFrame:
        """Give the visits as one table, to look at or to plot. `export` gives the rest of the cohort too.

        Returns
        -------
        table : DataFrame of shape (n_visits, n_columns)
            The subject, time and diagnosis; the site and death, if the cohort records them; then the features and the
            scores. Gaps stay NaN.

        Examples
        --------
        >>> import galenb
        >>> cohort = galenb.load("oasis2")
        >>> list(cohort.to_frame())
        ['subject', 'time', 'diagnosis', 'nWBV', 'eTIV', 'ASF', 'MMSE']
        """
        diagnosis = self.diagnosis
        if any(isinstance(label, Numbered) for label in self.about.stages):
            diagnosis = np.array([float(d) if isinstance(d, Numbered) else d for d in diagnosis], dtype=object)
        head = pd.DataFrame({"subject": self.subjects[self.owner], "time": self.time, "diagnosis": diagnosis})
        measures = pd.concat([self.features, self.scores], axis=1)
        for role, values in self._site_and_death().items():
            head[_unused(role, measures.columns)] = values
        return pd.concat([head, measures], axis=1)

    def export(self) -> tuple[pd.DataFrame, dict[str, Any]]:
        """Give a table of everything in the cohort, and the arguments with which `from_frame` builds it again.

        Returns
        -------
        table : DataFrame of shape (n_visits, n_columns)
            It holds participants' rows, so keep it private.
        layout : dict
            The arguments. They are plain values with no id among them, so `json` can store them beside the table.

        Examples
        --------
        >>> import pandas as pd
        >>> from galenb import Cohort
        >>> table = pd.DataFrame({"id": [1, 2], "years": 0, "hip": [7.1, 6.2], "sex": ["F", "M"]})
        >>> cohort = Cohort.from_frame(table, subject="id", time="years", modalities={"MRI": "hip"}, covariates="sex")
        >>> exported, layout = cohort.export()
        >>> Cohort.from_frame(exported, **layout).fingerprint == cohort.fingerprint
        True
        """
        measures = pd.concat([self.features, self.scores, self.shapes], axis=1)
        for name in self.covariates.columns.intersection(measures.columns):
            if not np.array_equal(self.covariates[name], measures[name], equal_nan=True):
                raise ValueError(f"{name!r} is a covariate and a measure with other values. Export before adjusting.")
        measures = pd.concat([measures, self.covariates.drop(columns=measures.columns, errors="ignore")], axis=1)

        head = {"subject": self.subjects[self.owner], "time": self.time, "diagnosis": self.diagnosis, "icv": self.icv}
        head |= self._site_and_death()
        names = {role: _unused(role, measures.columns) for role in head}
        about = asdict(self.about)
        del about["deaths"]  # `from_frame` sets it when a column of deaths is named
        trust = [names.get(name, name) for name in self.about.trust]
        if self.about.deaths:
            trust.append(names["death"])  # They were checked when read. In years, a lone death at 1 looks like a flag.
        layout = about | names
        layout |= {
            "time_unit": "years",
            "modalities": dict(self.modalities),
            "scores": list(self.scores),
            "covariates": list(self.covariates),
            "categories": list(self.covariates.select_dtypes(exclude="number")),
            "shapes": list(self.shapes),
            "exact_ids": True,
            # What was declared of columns that `only` has since left out no longer applies.
            "static": [name for name in self.about.static if name in self.modalities],
            "volumes": [name for name in self.about.volumes if name in self.features],
            "structures": {name: parts for name, parts in about["structures"].items() if set(parts) <= set(measures)},
            "ranges": {name: limits for name, limits in about["ranges"].items() if name in self.scores},
            "trust": [name for name in trust if name in measures or name in names.values()],
        }
        return pd.concat([pd.DataFrame(head).rename(columns=names), measures], axis=1), layout

    def summary(self) -> pd.Series:
        """Describe the cohort in a few lines, with no participant's values.

        Returns
        -------
        lines : Series
            The numbers of subjects and visits, the years followed, the columns, the diagnoses at baseline, and the
            numbers of sites and deaths.

        Examples
        --------
        >>> import galenb
        >>> cohort = galenb.load("oasis2")
        >>> cohort.summary()["baseline diagnosis"]
        '85 CDR 0, 52 CDR 0.5, 13 CDR 1+'
        """
        stages = pd.Series(self.diagnosis[self.first]).value_counts()
        counts = []
        for stage in self.about.stages or stages.index:
            name = f"at {stage}" if isinstance(stage, Numbered) else stage  # "52 0.5" would be hard to read
            counts.append(f"{stages.get(stage, 0)} {name}")
        lines = {
            "subjects": len(self),
            "visits": len(self.owner),
            "years followed, median": f"{np.median(self.time[self.last]):.1f}" if len(self) else "",
            "features": ", ".join(f"{len(columns)} {name}" for name, columns in self.modalities.items()),
            "scores": ", ".join(map(str, self.scores)),
            "covariates": ", ".join(map(str, self.covariates)),
            "baseline diagnosis": ", ".join(counts),
            "sites": pd.Series(self.site).nunique() or "",
            "deaths": int(np.isfinite(self.death[self.first]).sum()) if self.about.deaths else "",
        }
        return pd.Series({key: value for key, value in lines.items() if value != ""}, name=self.about.label)

    def __repr__(self) -> str:
        lines = "; ".join(f"{key}: {value}" for key, value in self.summary().items())
        return f"Cohort({self.about.label}; {lines})"

    def _repr_html_(self) -> str:
        return self.summary().to_frame().to_html()

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotAMatrix("A Cohort is not a matrix. Put Baseline, GALE or Trajectory first in the pipeline.")


def _unused(name: str, taken: pd.Index) -> str:
    """`name`, with as many underscores after it as it takes to differ from the user's columns."""
    keys = set(map(name_key, taken))
    while name_key(name) in keys:
        name += "_"
    return name


def require_cohort(given: object) -> Cohort:
    """`given`, if it is a Cohort with subjects in it."""
    if not isinstance(given, Cohort):
        raise NotACohort(f"Expected a Cohort, not {type(given).__name__}. Build one with Cohort.from_frame.")
    if not len(given):
        raise ValueError("The cohort has no subjects.")
    return given


def with_units_trusted(cohort: Cohort) -> Cohort:
    """The cohort, with the models' checks of its units turned off. That suits folds, which share their units."""
    return replace(cohort, about=replace(cohort.about, trust=("*",)))


def require_markers(given: object, user: str) -> Cohort:
    """`given`, if it is a Cohort with subjects and markers. `user` names what needs them, for the message."""
    cohort = require_cohort(given)
    if not cohort.features.shape[1]:
        raise NotApplicable(f"{user} needs markers, such as brain volumes, and this cohort has none.")
    return cohort


def require_row_order(values: object, rows: pd.Index, argument: str) -> None:
    """Values are taken by position, so a Series whose index shows another order than `rows` is refused."""
    if not isinstance(values, pd.Series) or values.index.equals(rows):
        return
    same_rows = set(values.index) == set(rows)
    if same_rows or not values.index.is_monotonic_increasing:
        raise ValueError(
            f"{argument} is a Series whose index is not in the order of the rows that it goes with. Align it with "
            ".loc, or pass .to_numpy() if it is right by position."
        )


def require_names(table: pd.DataFrame, names: Sequence[str]) -> None:
    """A new table must have every column that a model was fitted on."""
    absent = [name for name in names if name not in table]
    if absent:
        raise ValueError(
            f"The model was fitted on {len(absent)} column(s) that this cohort lacks: {absent[:10]}."
            + nearest(absent[0], table)
        )


def require_columns(table: pd.DataFrame, names: Sequence[str]) -> np.ndarray:
    """The columns that a model was fitted on, matched by name, as a (visits, len(names)) array."""
    require_names(table, names)
    return np.array(table[list(names)], dtype=float, order="C")
