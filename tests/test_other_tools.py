"""The real layouts of ADNI, FreeSurfer, BIDS, CAT12 and PLINK. Every value here is made up."""

import nibabel
import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed

import galenb
from galenb.datasets import atlases, regions
from galenb.home import DATA
from galenb.io.conform import conform, describe

NAN = np.nan
A, B = (f'[[tables]]\npath = "{name}.csv"\n' for name in "ab")
PLAIN = 'subject = "id"\ntime = "years"\nmodality = "M"\n'


def counts(cohort, words):
    return [count for _, what, count in cohort.about.intake if words in what]


# ADNI


@pytest.mark.parametrize("seed", range(4))
def test_the_vbm_table_gives_one_row_a_visit_in_any_order_and_no_icv(read, seed):
    rows = ["sc,1,1.5,0.51", "sc,2,1.5,0.52", "sc,3,1.5,0.53", "m06,2,1.5,0.49", "m12,3,1.5,0.47"]
    rows += ["bl,4,3,0.61", "bl,5,3,0.62", "m06,5,3,0.59"]
    rows = [f"{k},7,{row},1.93" for k, row in enumerate(np.random.default_rng(seed).permutation(rows))]
    a = "|".join(["IMAGEUID,RID,VISCODE,RECNO,FLDSTRENG,HIPPL,ETIV", *rows])
    cohort = read(A + B, a=a, b="RID,VISCODE,OVERALLQC,ST10CV,ST29SV|7,sc,Pass,1610000,3700|7,m24,Pass,1620000,3500")
    assert cohort.modalities == {"VBM": ("HIPPL",), "FS": ("Left-Hippocampus",)}
    np.testing.assert_array_equal(cohort.features["HIPPL"], [0.51, 0.49, 0.47, NAN])
    np.testing.assert_array_equal(cohort.icv, [1610000, NAN, NAN, 1620000])


def test_icvs_of_different_magnitudes_are_never_merged(read):
    study = A + PLAIN + 'icv = "head"\n' + B + PLAIN + 'icv = "tiv"\n'
    with pytest.raises(ValueError, match=r"b.csv: Column 'tiv' is about 1e-06 times.*scale = \{ tiv = 1000000.0 \}"):
        read(study, a="id,years,x,head|1,0,5,1500000", b="id,years,y,tiv|1,1,6,1.5")
    assert read(study + "scale = { tiv = 1e6 }").icv.tolist() == [1.5e6, 1.5e6]
    with pytest.raises(ValueError, match=r"'x' is about 0.0012 times"):
        read(A + PLAIN + B + PLAIN, a="id,years,x|1,0,5", b="id,years,x|2,0,0.006")


@pytest.mark.parametrize(
    ("ratings", "gaps"),
    [
        ({"TEMPQC": "Fail"}, ["rh_middletemporal_volume", "ST32TA"]),
        ({"VENTQC": "fail"}, ["Right-Inf-Lat-Vent", "ST127SV"]),
        ({"BGQC": "Fail", "INSULAQC": "Fail"}, ["Left-Putamen", "ST130CV"]),
        ({"HIPPOQC": "Fail"}, ["Right-Hippocampus", "lh_entorhinal_volume"]),
        ({"LHIPQC": "Fail", "TEMPQC": "Pass"}, []),
    ],
)
def test_regions_that_failed_are_gaps(read, ratings, gaps):
    codes = ["ST99CV", "ST32TA", "ST89SV", "ST127SV", "ST53SV", "ST130CV", "ST88SV", "ST24CV"]
    header = ",".join(["RID,VISCODE,OVERALLQC", *ratings, *codes, "ST10CV"])
    passed, rated, values = ",Pass" * len(ratings), ",".join(ratings.values()), ",900" * 9
    rows = [header, f"1,sc,Pass{passed}{values}", f"1,m06,Partial,{rated}{values}"]
    cohort = read(A, a="|".join([*rows, f"1,m12,Hippocampus Only{passed}{values}"]))
    missing = cohort.features.isna()
    assert set(missing.columns[missing.iloc[1]]) == set(gaps) and not missing.iloc[0].any()
    assert missing.columns[~missing.iloc[2]].tolist() == ["Right-Hippocampus"] and np.isnan(cohort.icv[2])
    assert sum(counts(cohort, "QC is")) == len(gaps) + 8


def test_all_of_freesurfer_7_is_one_version(read):
    rows = [f"3,m{12 * k},Pass,{version},{3600 - k}" for k, version in enumerate(["7.1.1", "7.2.0", "7.4.1", "6.0.7"])]
    assert read(A, a="|".join(["RID,VISCODE2,OVERALLQC,FSVER,ST29SV", *rows])).time.tolist() == [0, 1, 2]


@pytest.mark.parametrize("fault", ["{0},{1},41|{0},{1},45", "{0},{1},999"])
def test_what_the_study_leaves_out_cannot_stop_it(read, fault):
    study = 'visits = ["bl", "m12"]\n' + A + "required = true\n" + B
    a, b = "RID,VISCODE,Hippocampus|1,bl,7000|1,m12,6900", "RID,VISCODE,TRAASCOR|1,bl,38|"
    for outside in ((2, "bl"), (1, "m48")):
        np.testing.assert_array_equal(read(study, a=a, b=b + fault.format(*outside)).score("TRAILA"), [38, NAN])
    with pytest.raises(ValueError, match=r"b.csv: (Rows \[3, 4\] differ|Column 'TRAILA' has 999 at row 3)"):
        read(study, b=b + fault.format(1, "m12"))


def test_a_screening_value_that_fills_the_baseline_is_checked_too(read):
    with pytest.raises(ValueError, match="'MMSE' has 77 at row 3"):
        read(A, a="RID,VISCODE,MMSCORE,Hippocampus|1,bl,,7000|1,sc,77,")


def test_adnis_and_cat12s_names_are_drawn_where_the_full_names_are():
    for short, full in [
        ({"HIPPL": 1, "TEMPINFR": 2, "FRTMEDORBL": 3}, ["Hippocampus_L", "Temporal_Inf_R", "Frontal_Med_Orb_L"]),
        ({"lHip": 1, "rMidTemGy": 2, "lAMYG": 3}, ["Hippocampus_L", "Temporal_Mid_R", "Amygdala_L"]),
        ({"ST72TA": 1, "ST130CV": 2, "ST24TA": 3}, ["rh_bankssts_thickness", "rh_insula_volume", "lh_entorhinal_area"]),
    ]:
        ours, theirs = atlases.paint(pd.Series(short)), atlases.paint(pd.Series(short).set_axis(full))
        assert ours[::2] == theirs[::2] and ours[2] == 3
        np.testing.assert_array_equal(ours[1].dataobj, theirs[1].dataobj)
    cohort = galenb.read_cohort(DATA / "example" / "study.toml")
    assert atlases.paint(pd.Series(1.0, cohort.modalities["VBM"]))[::2] == ("AAL", 90)
    assert atlases.paint(pd.Series(1.0, [f"l{stem}" for stem in regions.CAT12]))[2] == len(regions.CAT12)
    assert atlases.paint(pd.Series(1.0, [f"ST{n}TA" for n in regions.CORTEX.values()]))[2] == 34


# BIDS


@pytest.fixture
def bids(read, tmp_path):
    def bids(ages):
        (tmp_path / "participants.tsv").write_text(f"participant_id\tage\nsub-a\t66\nsub-b\t{ages}\n")
        for name, rows in {"a": "x\tage\nses-M000\t1\t66\nses-M024\t2\t68", "b": "x\nses-M000\t3"}.items():
            (tmp_path / f"sub-{name}").mkdir(exist_ok=True)
            (tmp_path / f"sub-{name}" / f"sub-{name}_sessions.tsv").write_text("session_id\t" + rows)
        return read('[[tables]]\npath = "."\nmodalities.M = "x"\ncovariates = "age"')

    return bids


def test_bids_ages_come_from_the_sessions_or_else_the_participants(bids):
    assert bids("75").covariates["age"].tolist() == [66, 68, 75]
    oldest = bids("89+")
    assert oldest.covariates["age"].tolist() == [66, 68, 89] and counts(oldest, "censored values of age") == [1]
    with pytest.raises(ValueError, match=r"'old' at row 3 of participants.tsv"):
        bids("old")


# FreeSurfer


@pytest.mark.parametrize("seed", range(4))
def test_freesurfers_tables_give_one_cohort_however_they_were_written(read, tmp_path, seed):
    rng = np.random.default_rng(seed)
    new = ["Left-Thalamus", "rhCerebralWhiteMatterVol", "Right-Amygdala", "EstimatedTotalIntraCranialVol"]
    old = ["Left-Thalamus-Proper", "rhCorticalWhiteMatterVol", "Right-Amygdala", "IntraCranialVol"]
    scans = pd.Index([f"s{i}_{visit}" for i in range(4) for visit in ("bl", "m12")], name="Measure:volume")
    table = pd.DataFrame(rng.uniform(1, 2, (8, 4)).round(3) * [6e3, 2e5, 1e3, 1e6], scans, new)
    split = 2 * rng.integers(1, 4)
    batches = [table[:split].set_axis(old, axis=1), table[split:].assign(SegmentedTotalIntracranialVol=1.4e6)]
    layouts = [[table], batches, [pd.concat(batches).fillna(0.0)], [table.T.rename_axis(scans.name)]]
    for tables in layouts:
        for name, part in zip("ab", tables, strict=False):
            part.to_csv(tmp_path / f"{name}.csv", sep="\t")
        cohort = read(A + B * (len(tables) - 1))
        assert sorted(cohort.features) == sorted(new[:3])
        np.testing.assert_allclose(np.column_stack([cohort.features[new[:3]], cohort.icv]), table)


def test_row_numbers_from_inputs_are_no_ids(read):
    study = A + 'subject = "id"\nscores = "MMSE"\n' + B
    with pytest.raises(ValueError, match=r"b.csv: .*row 2.*--inputs"):
        read(study, a="id,MMSE|1,28|2,21", b="Measure:volume\tLeft-Amygdala|0\t1700|1\t1200")
    assert len(read(study + 'trust = ["Measure:volume"]')) == 3


@pytest.mark.parametrize(("column", "keys"), [("Measure:volume", ""), ("scan", 'ids = "{subject}_{time}"\n')])
def test_ids_that_were_cut_from_a_scans_name_can_be_trusted(read, column, keys):
    rows = [f"{twin}_m{month:02d}\t{1700 - month}" for twin in ("ann", "eva") for month in (0, 6, 12)]
    study = A + f'subject = "{column}"\nmodality = "FS"\n' + keys
    with pytest.raises(ValueError, match="copied under a second id"):
        read(study, a="|".join([f"{column}\tLeft-Amygdala", *rows]))
    assert len(read(study + f'trust = ["{column}"]')) == 2


def test_a_problem_in_joining_is_listed_once(read):
    with pytest.raises(ValueError, match="1 problem") as error:
        read(A + PLAIN + B + 'subject = "id"\ncovariates = "apoe"', a="id,years,x|1,0,5", b="id,apoe|z,1")
    assert str(error.value).count("no ids in common") == 1


# Masks and genotypes


@pytest.mark.parametrize(("suffix", "image", "drift"), [("mgz", "MGHImage", 1), ("nii.gz", "Nifti1Image", 1.0002)])
def test_masks_as_mgz_or_with_scaled_labels(read, tmp_path, suffix, image, drift):
    def save(time, length, label=17):
        voxels = np.zeros((6, 2, 2), np.float32)
        voxels[:length, 0, 0], voxels[:4, 1, 1] = label, 53
        getattr(nibabel, image)(voxels * np.float32(drift), np.eye(4)).to_filename(tmp_path / f"1_{time}.{suffix}")

    save("bl", 5), save("m12", 3)
    study = A + PLAIN + f'[[tables]]\npath = "{{subject}}_{{time}}.{suffix}"\nlabels = [17, 53]'
    assert read(study, a="id,years,x|1,0,5|1,1,6").shapes.iloc[1, :2].tolist() == [6 / 8, 1]
    save("m12", 3, label=16.5)
    with pytest.raises(ValueError, match="interpolated"):
        read(study)
    (tmp_path / f"1_m12.{suffix}").write_bytes(b"not an image")
    with pytest.raises(ValueError, match="not a NIfTI or MGZ file"):
        read(study)


@pytest.mark.parametrize(
    ("name", "remedy"), [("g.pgen", "--pfile ... --make-bed"), ("g.vcf.gz", "--vcf"), ("g.fam", "g.bed")]
)
def test_other_genotype_formats_say_how_to_convert(read, name, remedy):
    with pytest.raises(ValueError, match=remedy):
        read(f'[[tables]]\npath = "{name}"')


def test_an_a_t_snp_on_the_other_strand_is_caught(read, tmp_path):
    def study(seed, first, second, alleles=()):
        counts = np.random.default_rng(seed).binomial(2, 0.2, (80, 2)).astype(float)
        names = {"iid": list(map(str, range(80))), "sid": ["rs1", "rs2"], "allele_1": first, "allele_2": second}
        to_bed(tmp_path / "g.bed", counts, names)
        return read('[[tables]]\npath = "g.bed"', alleles)

    training = describe(study(0, ["A", "A"], ["T", "G"]))
    assert len(conform(study(1, ["A", "A"], ["T", "G"]), training)) == 80
    with pytest.raises(ValueError, match=r"'rs1_A' has the frequency 0.[78].*other strand"):
        conform(study(1, ["T", "A"], ["A", "G"], alleles=["rs1_A", "rs2_A"]), training)
