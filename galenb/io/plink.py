"""PLINK genotypes as allele counts. A column is named <snp>_<allele>, after the allele that it counts."""

import re
import warnings
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from galenb.intake.columns import SUBJECT
from galenb.intake.log import Log
from galenb.io.grids import MAX_COLUMNS, check_size
from galenb.io.sheet import Sheet
from galenb.io.study import Table

Variant = tuple[str, str, str]  # a SNP, the allele counted, and the other allele if it is known
SUFFIXES = (".bed", ".raw")
TO_CONVERT = {".pgen": "--pfile", ".pvar": "--pfile", ".psam": "--pfile", ".ped": "--pedmap", ".vcf": "--vcf"}
TO_CONVERT |= {".vcf.gz": "--vcf", ".bcf": "--bcf", ".bgen": "--bgen"}
PALINDROMES = ({"A", "T"}, {"C", "G"})  # on the other strand, these two alleles swap names


def refuse_other_formats(path: Path) -> None:
    name = path.name.lower()
    if name.endswith((".bim", ".fam")):
        raise ValueError(f"Name the genotypes, {path.with_suffix('.bed').name}. Its .bim and .fam are read with it.")
    for suffix, option in TO_CONVERT.items():
        if name.endswith(suffix):
            raise ValueError(
                f"Cannot read {suffix} genotypes. Convert them with plink2 {option} ... --make-bed, and name the .bed."
            )


class Genotypes(Sheet):
    def prepare(self) -> dict[str, Any]:
        self.spec = self.spec.model_copy(update={"subject": SUBJECT})
        return {"modality": "SNP"}


def read_genotypes(path: Path, spec: Table, folder: Path, alleles: Sequence[str], log: Log) -> Genotypes:
    bed = path.suffix.lower() == ".bed"
    if bed:
        people = _fields(path.with_suffix(".fam"))
        variants = [(line[1], line[4], line[5]) for line in _fields(path.with_suffix(".bim"))]
        places = list(range(len(variants)))
    else:
        with path.open(encoding="utf-8-sig") as file:
            header = file.readline().split()
        if header[1:2] != ["IID"]:
            raise ValueError("A .raw file starts with FID IID PAT MAT SEX PHENOTYPE. Write it with --recode A.")
        places = [j for j in range(6, len(header)) if not header[j].endswith("_HET")]
        forms = [re.fullmatch(r"(.+)_([^_(]+)(?:\(/(.+)\))?", header[j]) for j in places]
        variants = [(f[1], f[2], f[3] or "") if f else (header[j], "", "") for f, j in zip(forms, places, strict=True)]
    asked = (folder / spec.snps).read_text("utf-8-sig").split() if isinstance(spec.snps, str) else spec.snps
    chosen, names, turned = _choose(variants, asked, alleles, log)
    columns = [places[j] for j in chosen]
    if bed:
        counts = _bed(path, len(people), len(variants), columns)
    else:
        people, counts = _raw(path, len(header), columns)
    counts[:, turned] = 2 - counts[:, turned]
    log.count("SNPs turned round to count the allele asked for", sum(turned))
    ids = pd.Series([person[0 if spec.subject == "FID" else 1] for person in people], range(1, len(people) + 1))
    if len(again := ids.index[ids.duplicated(keep=False)]):
        raise ValueError(f"Samples {again[:4].tolist()} repeat an id. Each subject must be in the file once.")
    sheet = Genotypes(pd.concat([ids.rename(SUBJECT), pd.DataFrame(counts, ids.index, names)], axis=1), spec, log)
    sheet.palindromic = [name for name, j in zip(names, chosen, strict=True) if set(variants[j][1:]) in PALINDROMES]
    return sheet


def _fields(path: Path) -> list[list[str]]:
    with path.open(encoding="utf-8-sig") as file:
        lines = [line.split() for line in file if line.strip()]
    if not lines or any(len(line) != 6 for line in lines):
        raise ValueError(f"{path.name} must have six fields on every line.")
    return lines


def _choose(
    variants: list[Variant], asked: list[str] | None, alleles: Sequence[str], log: Log
) -> tuple[list[int], list[str], list[bool]]:
    """The positions of the SNPs to read, their names, and which of them to count by the other allele."""
    wanted, preferred = set(asked or ()), {*(asked or ()), *alleles}
    spellings = (({snp, f"{snp}_{a}", f"{snp}_{b}"}, j) for j, (snp, a, b) in enumerate(variants))
    found = (
        {j: names for names, j in spellings if names & wanted} if asked else dict.fromkeys(range(len(variants)), wanted)
    )
    if asked and (absent := sorted(wanted.difference(*found.values()))):
        log.problem(f"{len(absent)} of the `snps` are not in the file, or not with that allele: {absent[:10]}.")
    if len(found) > MAX_COLUMNS:
        raise ValueError(
            f"Too large: {len(found):,} SNPs, and the limit is {MAX_COLUMNS:,}. "
            'List those to read, with snps = ["rs7412", ...] or snps = "snps.txt".'
        )
    if twice := [snp for snp, count in Counter(variants[j][0] for j in found).items() if count > 1]:
        raise ValueError(f"More than one variant is named {twice[:10]}. Name them with --set-missing-var-ids.")
    turned = [f"{s}_{b}" in preferred and f"{s}_{a}" not in preferred for s, a, b in (variants[j] for j in found)]
    names = [f"{variants[j][0]}_{variants[j][1 + turn]}".rstrip("_") for j, turn in zip(found, turned, strict=True)]
    return list(found), names, turned


def _bed(path: Path, n: int, m: int, columns: list[int]) -> np.ndarray:
    with warnings.catch_warnings(action="ignore"):  # in a notebook it asks for progress bars that we do not use
        from bed_reader import open_bed

    check_size(n, len(columns))
    if path.stat().st_size != 3 + m * -(-n // 4):
        raise ValueError(f"Its size does not fit the {n} samples of the .fam and the {m} variants of the .bim.")
    with open_bed(path, iid_count=n, sid_count=m) as bed:
        counts = bed.read(np.s_[:, columns], dtype="float64")
    # A .fam that lacks a line or three still fits the size. PLINK fills each variant's spare bits with zeros.
    spare = np.memmap(path, np.uint8, "r", 3).reshape(m, -1)[columns, -1] >> 2 * (n % 4)
    if n % 4 and spare.any():
        raise ValueError(f"It holds more samples than the {n} of its .fam, which is too short.")
    return counts


def _raw(path: Path, width: int, columns: list[int]) -> tuple[list[list[str]], np.ndarray]:
    people, rows = [], []
    with path.open(encoding="utf-8-sig") as file:
        for row, fields in enumerate(map(str.split, file), 1):
            if row > 1 and fields:
                check_size(row - 1, len(columns))
                if len(fields) != width:
                    raise ValueError(f"Row {row} has {len(fields)} fields, and the header has {width}.")
                try:
                    rows.append(np.array([fields[j].replace("NA", "nan") for j in columns], float))
                except ValueError as error:
                    raise ValueError(f"Row {row}: {error}.") from None
                if (np.abs(rows[-1] - 1) > 1).any():
                    raise ValueError(f"Row {row} has an allele count outside 0 to 2.")
                people.append(fields[:2])
    return people, np.reshape(rows, (len(rows), len(columns)))
