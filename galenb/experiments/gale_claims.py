"""Which of the GALE paper's claims hold on a cohort. Each verdict is computed from an interval."""

import pandas as pd

from galenb.datasets.regions import spelt_out
from galenb.experiments import regions
from galenb.experiments.enrichment import MEAN, pooled
from galenb.experiments.protocols import FAILED, HELD, PROTOCOLS, UNCLEAR, verdict

COLUMNS = ["claim", "verdict", "evidence"]


def _lower(row: pd.Series) -> tuple[str, str]:
    """The verdict on a claim that this difference in error is below zero."""
    evidence = f"{row.difference:+.1f} points of relative RMSE (95% interval {row.low:+.1f} to {row.high:+.1f})"
    return verdict(-row.high, -row.low), evidence


def table1_claims(errors: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """From each target visit's table of relative errors."""
    rows = []
    for visit, table in errors.items():
        for protocol in PROTOCOLS:
            own, where = table[table.protocol == protocol], f"({visit} score, {protocol})"
            gaps = {
                r: pooled(own, "representation", r).set_index("representation") for r in ("original", "PCA", "GALE")
            }
            cells = own.pivot_table("RMSE", ["score", "regressor"], "representation")
            held, evidence = _lower(gaps["original"].loc["GALE"])
            wins = f"; lower in {(cells['GALE'] < cells['original']).sum()} of {len(cells)} cells"
            rows.append((f"Paper: GALE beats the original features {where}", held, evidence + wins))
            rows.append((f"Control: GALE beats PCA {where}", *_lower(gaps["PCA"].loc["GALE"])))
            rows.append((f"Ours: Trajectory beats GALE {where}", *_lower(gaps["GALE"].loc["Trajectory"])))
    return pd.DataFrame(rows, columns=COLUMNS)


def figure1_claims(errors: pd.DataFrame) -> pd.DataFrame:
    """The paper finds that all modalities together do best. That holds when they beat every other combination."""
    everything, rows = errors.modalities.iloc[-1], []
    gaps = pooled(errors[~errors.representation.isin(["PCA", MEAN])], "modalities", everything)
    for protocol, own in gaps[gaps.modalities != everything].groupby("protocol", sort=False):
        best = own.loc[own.difference.idxmin()]
        held = HELD if (own.low > 0).all() else FAILED if (own.high <= 0).any() else UNCLEAR
        evidence = f"The best rival, {best.modalities}, against all: {_lower(best)[1]}"
        rows.append((f"Paper: all modalities together predict best ({protocol})", held, evidence))
    return pd.DataFrame(rows, columns=COLUMNS)


def figure2_claims(weights: pd.DataFrame) -> pd.DataFrame:
    """The paper finds the hippocampus and the amygdala among the top regions, and reads that as disease relevance."""
    rows, reliability = [], regions.reliability(weights)
    for method in ("GALE", "GALE, by variance"):
        for modality, own in regions.ranking(weights, method).groupby("modality", sort=False):
            full_names = own.feature.astype(str).map(spelt_out)
            named = own[full_names.str.contains("(?<!para)hippocamp|amygdal", case=False)]
            if len(named) and len(own) > 20:
                top = int((named["rank"] <= 10).sum())
                claim = f"Paper: the hippocampus and amygdala are among the ten heaviest regions ({modality}; {method})"
                held = HELD if top == len(named) else UNCLEAR if top else FAILED
                rows.append((claim, held, f"{top} of those {len(named)} regions are, out of {len(own)}"))
    for _, row in reliability[reliability.method.str.startswith("GALE")].iterrows():
        claim, chance = (
            ("Planted regions outweigh the others", 0.5)
            if row.measure != "stability"
            else ("Disjoint halves agree on the weights", 0)
        )
        evidence = f"{row.measure} {row.halves:.2f} (95% interval {row.low:.2f} to {row.high:.2f}); chance is {chance}"
        rows.append(
            (
                f"Control: {claim.lower()} ({row.modality}; {row.method})",
                verdict(row.low - chance, row.high - chance),
                evidence,
            )
        )
    return pd.DataFrame(rows, columns=COLUMNS)
