"""Reading studies: each layout, and each trap in it. Every file here is made up."""

import os
import runpy
import struct
import zipfile
from pathlib import Path

import nibabel
import numpy as np
import openpyxl
import pandas as pd
import pytest
from bed_reader import to_bed

import galenb
from galenb.datasets import regions
from galenb.home import DATA
from galenb.io import grids

NAN = np.nan
PLAIN = '[[tables]]\npath = "a.csv"\nsubject = "id"\ntime = "t"\nmodalities = { M = ["x"] }\n'
SECOND = PLAIN.replace("a.csv", "b.csv").replace('M = ["x"]', 'N = ["y"]')
ADNI = '[[tables]]\npath = "a.csv"\n'
VISITS = "id,t,x|1,0,10|1,1,11|2,0,20|2,1,21"


def holds(cohort, **columns):
    frame = cohort.to_frame()
    for name, values in columns.items():
        pd.testing.assert_series_equal(frame[name], pd.Series(values, name=name), check_dtype=False)
    return True


def counted(cohort, words):
    return sum(count for _, what, count in cohort.about.intake if words in what)


# Any table


@pytest.mark.parametrize(
    "rows",
    [
        "X , T,ID|21,1,2|10,0,1|20,0,2|11,1,1",
        "\ufeffid;t;x\r|1;0;10,0\r|1;1;11\r|2;0;20\r|2;1;21\r|;;",
        "sep=\t|Exported today||id\tt\tx\t|1\t0\t1e1\t|1\t1\t11\t||2\t0\t20\t|2\t1\t21\t",
        'id,t,x,note|1,0,10,"two|lines, a comma"|1,1, 11 ,|2,0,"20",|2,1,21,|2,1,21,',
        "id,t,x|1.0,bl,10|1.0,m12,11|2.0,m0,20|2.0,M12,21",
    ],
)
def test_spellings_of_one_table(read, rows):
    assert holds(read(PLAIN, a=rows), subject=list("1122"), time=[0, 1, 0, 1], x=[10, 11, 20, 21])


def test_dots_and_underscores_are_alike_and_patterns_are_sorted(read):
    cohort = read(PLAIN.replace('"x"', '"a_b", "lh_*"'), a="id,t,lh.10,A.B,lh.9,lh.empty|1,0,1,2,3,")
    assert cohort.modalities == {"M": ("a_b", "lh.9", "lh.10")}
    assert counted(cohort, "empty columns") == 1


def test_thousands_are_read_only_where_the_column_proves_them(read):
    assert holds(read(PLAIN, a='id,t,x|1,0,"7,250.5"|1,1,"6,400"'), x=[7250.5, 6400])
    assert holds(read(PLAIN + 'decimal = ","', a="id;t;x|1;0;7.250|1;1;6,400"), x=[7250, 6.4])


def test_ids_are_text_and_other_spellings_are_counted(read):
    cohort = read(PLAIN + SECOND, a="id,t,x|007,0,1|12,0,2|=1+1,0,3", b="id,t,y|7,0,4|12.0,0,5")
    assert holds(cohort, subject=["007", "12", "=1+1"], y=[4, 5, NAN])
    assert counted(cohort, "another spelling") == 1
    assert len(read("exact_ids = true\n" + PLAIN, a="id,t,x|007,0,1|7,0,2")) == 2


@pytest.mark.parametrize(
    ("study", "tables", "message"),
    [
        (PLAIN, {"a": "id,t,x|007,0,1|7,1,2"}, r"\['007', '7'\] at rows \[2, 3\] could be one subject or two"),
        (PLAIN, {"a": VISITS + "|1,1,12"}, r"Rows \[3, 6\] differ"),
        (PLAIN, {"a": "id,t,x||1,0,high"}, "a.csv: Column 'x' has 'high' at row 3"),
        (PLAIN, {"a": "id,t,x|1,0,>1700"}, "'>1700' at row 2"),
        (PLAIN, {"a": "id;t;x|1;0;1,234"}, "Set decimal"),
        (PLAIN, {"a": "id,t,x|1,0,inf"}, "inf at row 2, an infinite value"),
        (PLAIN, {"a": "id,t,x|1,0,1|1,1,2,5"}, "Row 3 has more fields"),
        (PLAIN, {"a": "id,t,x|1,0,1|1,1"}, "Row 3 has 2 fields"),
        (PLAIN, {"a": "id,t,x,X,x|1,0,1,2,3"}, "More than one column"),
        (PLAIN, {"a": VISITS + "|Total,,62"}, "'t' has no value at row 6"),
        (PLAIN, {"a": "id,t,x|1,01/02/2020,1|1,03/04/2020,2"}, "could be swapped"),
        (PLAIN, {"a": ""}, "empty"),
        (PLAIN, {"A1": VISITS}, "no file 'a.csv'. Did you mean 'A1.csv'"),
        (PLAIN + 'scores = "MMSE"', {"a": "id,t,x,MMSE|1,0,1,29|1,1,1,99"}, r"missing = \{ MMSE = \[99\] \}"),
        (PLAIN + 'covariates = "age"', {"a": "id,t,x,age|1,0,1,70|2,0,1,71|3,0,1,old"}, "'old' at row 4"),
        (PLAIN + "min_follow_ups = 2", {"a": VISITS}, "belongs above"),
        (PLAIN + SECOND, {"a": VISITS, "b": "id,t,y|s1,0,1"}, "no ids in common"),
        (PLAIN + SECOND, {"a": VISITS, "b": "id,t,y|1,0.02,1"}, "Set window_days"),
        (PLAIN + SECOND, {"a": VISITS, "b": "id,t,y|1,2020-01-01,1"}, "cannot be matched"),
        (PLAIN + PLAIN.replace("a.csv", "b.csv"), {"a": VISITS, "b": "id,t,x|1,0,9"}, r"\['x'\] differ"),
    ],
)
def test_faults_name_their_cause(read, study, tables, message):
    with pytest.raises(ValueError, match=message):
        read(study, **tables)


def test_all_problems_are_listed_at_once(read):
    study = 'stages = ["NC", "AD"]\nvisit = 1\n' + PLAIN + 'diagnosis = "dx"\nscores = ["MMES"]\nwindow = 3\n'
    with pytest.raises(ValueError, match="7 problem") as error:
        read(study + SECOND + 'time_unit = "fortnights"', a="id,t,x,dx,MMSE|1,0,low,MCI,3")
    for words in ("'visits'?", "'window_days'?", "'MMSE'?", "'low' at row 2", "'MCI' at row 2", "time_unit", "b.csv"):
        assert words in str(error.value)


def test_ordinary_oddities_are_read(read):
    study = PLAIN.replace('"x"', '"x", "same", "none", "<script>"') + 'diagnosis = "dx"'
    cohort = read(study, a="id,t,x,same,none,<script>,dx|1,0,-1,5,,1,NC|1,1,-4,5,,2,nc |2,0,3,5,,3,AD|3,0,3,5,,3,NC")
    assert cohort.features.shape == (4, 4)
    assert holds(cohort, x=[-1, -4, 3, 3], diagnosis=["NC", "NC", "AD", "NC"])
    assert cohort.about.stages == ("NC", "AD")


def test_rename_filter_sum_scale_and_stages(read):
    keys = """rename = { old = "x" }\nscale = { x = 1000 }\nkeep = { site = [1, 2] }\ndrop = { id = 4 }
        missing = [-9, "?"]\nsum = { both = ["p", "q"] }\nscores = "both"\ndiagnosis = "cdr" """
    rows = "id,t,old,site,p,q,cdr|1,0,1.5,1,1,2,0|2,0,?,2.0,-9,2,2|3,0,1,3,1,1,0|4,0,1,1,1,1,0"
    cohort = read("stages = { well = 0, ill = [0.5, 2] }\n" + PLAIN + keys, a=rows)
    assert holds(cohort, x=[1500, NAN], both=[3, NAN], diagnosis=["well", "ill"])
    assert (cohort.about.stages, counted(cohort, "rows dropped")) == (("well", "ill"), 2)


def test_nearest_date_gives_each_visit_its_closest_row(read):
    a = "id,t,x|1,2019-01-15,1|1,2020-01-15,2"
    cohort = read(PLAIN + SECOND + "window_days = 30", a=a, b="id,t,y|1,2020-01-01,7|1,2020-01-20,8|1,2021-03-01,9")
    assert holds(cohort, y=[NAN, 8])
    assert counted(cohort, "within 30 days") == 2


def test_join_by_label_and_once_per_subject(read):
    once = '[[tables]]\npath = "c.csv"\nsubject = "id"\nmodality = "G"\n'
    study = once + PLAIN + 'visit = "v"\n' + SECOND.replace('time = "t"', 'visit = "v"')
    cohort = read(study, a="id,t,v,x|1,0,1,1|1,2.5,2,2", b="id,v,y|1,2,8|1,3,9", c="id,g|1,0.3|5,0.4")
    assert holds(cohort, time=[0, 2.5], y=[NAN, 8], g=[0.3, 0.3])
    assert (list(cohort.modalities), counted(cohort, "rows dropped")) == (["G", "M", "N"], 2)


def test_one_cohort_in_every_layout(read, tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"id": np.repeat(["s1", "s2", "s10"], 3), "t": ["bl", "m06", "m24"] * 3})
    table = table.assign(x1=rng.normal(size=9).round(4), x2=rng.normal(size=9).round(4)).drop(index=4)
    expected = galenb.Cohort.from_frame(table, subject="id", time="t", modalities={"M": ["x1", "x2"]}).to_frame()
    table = table.sample(frac=1, random_state=1).iloc[:, ::-1]
    table.to_csv(tmp_path / "a.tsv", sep="\t", index=False)
    table.to_excel(tmp_path / "a.xlsx", index=False, startrow=2, startcol=1)
    wide = table.pivot(index="id", columns="t")
    wide.set_axis(["_".join(pair) for pair in wide], axis=1).to_csv(tmp_path / "wide.csv")
    scans = table.set_index(table["id"] + "_" + table["t"])[["x2", "x1"]]
    scans.to_csv(tmp_path / "cat.csv", index_label="names")
    scans.to_csv(tmp_path / "aseg.txt", sep="\t", index_label="Measure:volume")
    (tmp_path / "participants.tsv").write_text("participant_id\tage\nsub-s1\tn/a\nsub-s2\t7\nsub-s10\t8\nsub-s3\t9\n")
    for name, own in table.groupby("id"):
        (tmp_path / f"sub-{name}").mkdir()
        own = own.assign(session_id=own["t"].map({"bl": "ses-M000", "m06": "ses-M006", "m24": "ses-M024"}))
        own.to_csv(tmp_path / f"sub-{name}" / f"sub-{name}_sessions.tsv", sep="\t", index=False)
    long = 'subject = "id"\ntime = "t"'
    layouts = {"a.tsv": long, "a.xlsx": long, "wide.csv": 'subject = "id"\nwide = "{column}_{time}"'}
    for path, keys in (layouts | {"cat.csv": "", "aseg.txt": "", ".": 'covariates = "age"'}).items():
        frame = read(f'[[tables]]\npath = "{path}"\n{keys}\nmodalities.M = ["x?"]').to_frame()
        pd.testing.assert_frame_equal(frame.assign(subject=frame["subject"].str.removeprefix("sub-")), expected)


def test_a_spreadsheet_error_is_no_gap(read, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes come first"])
    sheet = book.create_sheet("data")
    for row in (["id", "t", "x"], [1, 0, 1], [1, 1, "#DIV/0!"]):
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(ValueError, match="'#DIV/0!' at row 3"):
        read(PLAIN.replace("csv", "xlsx"))
    sheet["XFD1000000"] = 1
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(ValueError, match="Too large"):
        read(PLAIN.replace("csv", "xlsx"))


def test_size_limits_refuse_before_parsing(read, tmp_path, monkeypatch):
    monkeypatch.setattr(pd, "read_csv", None)
    with pytest.raises(ValueError, match="30,003 columns"):
        read(PLAIN, a="id,t,x" + ",c" * 30_000)
    os.truncate(tmp_path / "a.csv", grids.MAX_BYTES + 1)
    with pytest.raises(ValueError, match="Too large"):
        read(PLAIN)
    monkeypatch.setattr(grids, "MAX_ROWS", 3)
    with pytest.raises(ValueError, match="4 rows or more"):
        read(PLAIN, a=VISITS)
    monkeypatch.setattr(grids, "MAX_XLSX_BYTES", 99)
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w") as archive:
        archive.writestr("sheet", " " * 100)
    with pytest.raises(ValueError, match="unzipped"):
        read(PLAIN.replace("csv", "xlsx"))


def test_oasis_as_it_stands(read):
    if not (folder := os.environ.get("GALENB_DATA")):
        pytest.skip("GALENB_DATA is not set")
    if not (path := Path(folder, "oasis_longitudinal.csv").resolve()).exists() and not os.environ.get("CI"):
        pytest.skip("GALENB_DATA lacks the OASIS-2 table")
    keys = 'subject = "Subject.ID"\ntime = "MR Delay"\ntime_unit = "days"\nscores = "MMSE"\nmodalities.MRI = "nWBV"'
    ours, built_in = read(f"[[tables]]\npath = '{path}'\n{keys}").to_frame(), galenb.load("oasis2").to_frame()
    np.testing.assert_allclose(*(frame[["time", "MMSE", "nWBV"]] for frame in (ours, built_in)), atol=1e-3)


# ADNI


def test_adni_visits_and_ids(read):
    a = "ID,PTID,VISCODE,Hippocampus|9,011_S_10002,m0,7|8,011_S_10002,m6,6"
    b = """ID,RID,VISCODE,VISCODE2,MMSCORE,TOTAL11|1,10002,v01,sc,29,5|2,10002,v03,bl,-4,6|3,10002,v05,m06,28,-1
        4,10002,uns1,uns1,1,1|5,3,f,f,1,1|6,10002,nv,,1,1"""
    cohort = read(ADNI + ADNI.replace("a.csv", "b.csv"), a=a, b=b)
    assert holds(cohort, time=[0, 0.5], Hippocampus=[7, 6], MMSE=[29, 28], ADAS=[6, NAN])
    assert [counted(cohort, words) for words in ("f, nv, uns1", "merged into the baseline", "-1 and -4")] == [3, 1, 2]


def test_adni_codes_that_name_no_month_go_by_date(read):
    a = "RID,VISCODE,EXAMDATE,Hippocampus|1,bl,2010-01-20,7|1,m24,2012-01-20,6"
    b = "RID,VISCODE,EXAMDATE,MMSCORE|1,y1,2012-02-01,25|1,v06,2015-01-01,20"
    cohort = read(ADNI + ADNI.replace("a.csv", "b.csv"), a=a, b=b)
    assert holds(cohort, MMSE=[NAN, 25])
    assert counted(cohort, "rows dropped") == 1
    with pytest.raises(ValueError, match="row 3 names no month"):
        read(ADNI, a=a.replace("m24", "y1"))


def test_adni_gaps_are_cleared_before_sums_and_only_where_impossible(read):
    rows = "RID,VISCODE,AVTOT1,AVTOT2,AVTOT3,AVTOT4,AVTOT5,ABETA,z|1,bl,1,2,3,4,5,>1700,-1|1,m06,1,-1,3,4,5,-4,-0.5"
    study = ADNI + 'scores = "RAVLT_TOTAL"\nmodalities.M = ["ABETA", "z"]\n'
    assert holds(read(study, a=rows), RAVLT_TOTAL=[15, NAN], ABETA=[1700, NAN], z=[-1, -0.5])
    with pytest.raises(ValueError, match="'z' has -1 at row 2"):
        read(study, a=rows.replace("-0.5", "3"))
    assert holds(read(study + "missing = [-1, -4]", a=rows.replace("-0.5", "3")), z=[NAN, 3])


def test_adnimerge_baseline_copies_are_no_features(read):
    rows = "RID,VISCODE,AGE,DX_bl,DX,Hippocampus,Hippocampus_bl,ICV|1,bl,70,SMC,CN,7,7,9|1,m12,70,SMC,NL to MCI,6,7,9"
    cohort = read(ADNI, a=rows)
    assert holds(cohort, diagnosis=["NC", "MCI"])
    assert cohort.about.volumes == cohort.about.structures["Hippocampus"] == ("Hippocampus",)
    assert (cohort.icv.tolist(), cohort.covariates["AGE"].tolist()) == ([9, 9], [70, 70])
    cohort = read(ADNI + 'diagnosis = "DX_bl"\nmodalities.M = "Hipp*"')
    assert (cohort.diagnosis.tolist(), list(cohort.features)) == (["NC", None], ["Hippocampus"])
    with pytest.raises(ValueError, match="cannot be a feature"):
        read(ADNI + 'modalities.M = "Hippocampus_bl"')


def test_adni_diagnoses_of_each_phase(read):
    rows = [f"{code},bl,1,{code},-4," for code in range(1, 10)] + ["10,bl,1,,3,", "11,bl,1,-4,,2"]
    cohort = read(ADNI, a="|".join(["RID,VISCODE2,Hippocampus,DXCHANGE,DXCURREN,DIAGNOSIS", *rows]))
    assert " ".join(cohort.diagnosis) == "NC MCI AD MCI AD AD NC MCI NC AD MCI"


@pytest.mark.parametrize(
    "b", ["RID,APGEN1,APGEN2|1,3,4|2,4,4|3,-4,-4", "RID,VISCODE,GENOTYPE|1,sc,3/4|2,v01,4/4|3,sc,"]
)
def test_apoe(read, b):
    a = "RID,VISCODE,Hippocampus|1,bl,1|1,m06,2|2,bl,1|3,bl,1"
    assert holds(read(ADNI + ADNI.replace("a.csv", "b.csv"), a=a, b=b), APOE4=[1, 1, 2, NAN])


def test_one_scanner_for_each_subject(read):
    rows = "RID,VISCODE,FLDSTRENG,FSVERSION,Hippocampus,MMSE|1,bl,1.5,4,7,29|1,m06,1.5,4,6,28|1,m12,3,4,9,27"
    rows += "|2,bl,3,5,7,29|2,m06,3,6,9,28"
    cohort = read(ADNI, a=rows)
    assert holds(cohort, Hippocampus=[7, 6, NAN, 7, NAN], MMSE=[29, 28, 27, 29, 28])
    assert counted(cohort, "field strength") == 2
    assert holds(read(ADNI + "mixed_scanners = true"), Hippocampus=[7, 6, 9, 7, 9])


@pytest.mark.parametrize("step", [1, -1])
def test_ucsf_repeats_go_by_quality_then_run_then_image(read, step):
    rows = [
        *("1,sc,Pass,2010-01-01,1,10", "1,bl,Partial,2012-01-01,2,99"),
        *("1,m06,Pass,2012-01-01,3,11", "1,m06,Pass,2010-01-01,4,99"),
        *("1,m12,Pass,2010-01-01,6,12", "1,m12,Pass,2010-01-01,5,99", "1,m24,Fail,2010-01-01,7,99"),
    ]
    header = "RID,VISCODE,OVERALLQC,RUNDATE,IMAGEUID,ST29SV,ST88SV,ST10CV,ST8SV"
    cohort = read(ADNI, a="|".join([header, *(row + ",5,1500," for row in rows[::step])]))
    assert holds(cohort, **{"Left-Hippocampus": [10, 11, 12]})
    assert cohort.modalities["FS"] == cohort.about.structures["Hippocampus"]
    assert cohort.icv.tolist() == [1500] * 3


def test_the_made_up_study_reads_back_as_the_simulated_cohort(tmp_path):
    make = runpy.run_path(str(DATA / "example" / "make.py"))
    truth = make["write"](tmp_path)
    for name, header in make["HEADERS"].items():
        assert (DATA / "example" / f"{name}_made_up.csv").read_text().split("\n")[0].split(",") == header
    cohort = galenb.read_cohort(DATA / "example" / "study.toml")
    assert cohort.about == galenb.read_cohort(tmp_path / "study.toml").about
    assert cohort.about.simulated
    assert (cohort.about.structures, cohort.about.ranges) == (truth.about.structures, truth.about.ranges)
    assert (cohort.time.tolist(), cohort.diagnosis.tolist()) == (truth.time.tolist(), truth.diagnosis.tolist())
    names = regions.VBM | {code: name for name, code in make["CODES"].items()}
    features = cohort.features.rename(columns=lambda name: names.get(name, name.removesuffix("_A")))
    assert [len(columns) for columns in cohort.modalities.values()] == [90, 56, 40]
    np.testing.assert_allclose(features.fillna(truth.features), truth.features[list(features)], rtol=4e-3)
    np.testing.assert_allclose(cohort.icv, truth.icv, rtol=1e-6)
    assert (cohort.only(["VBM"]).features.isna().any(axis=1) == (cohort.time > 1)).all()
    assert cohort.only(["FS"]).features.isna().sum(axis=None) == counted(cohort, "QC is Fail") == 3 * 8 + 2 * 4
    assert (
        (cohort.scores[list(truth.scores)] != truth.scores).sum(axis=None) == cohort.scores.isna().sum(axis=None) == 5
    )
    np.testing.assert_allclose(cohort.shapes.iloc[:, :3], truth.shapes.iloc[:, :3], atol=0.15)  # masks drawn anew


# FreeSurfer and BIDS


def test_freesurfer_tables(read):
    a = "Measure:volume\tLeft-Thalamus-Proper\tCorticalWhiteMatterVol\tEstimatedTotalIntraCranialVol"
    a += "|p_1.long.p\t7\t400\t1500|p_2.long.p\t0.0\t390\t1500"
    b = "lh.aparc.thickness\tlh_cuneus_thickness\teTIV|p_2.long.p\t2.5\t1500.01"
    clinic = '[[tables]]\npath = "c.csv"\nsubject = "id"\ntime = "t"\nvisit = "n"\n'
    study = ADNI + ADNI.replace("a.csv", "b.csv")
    cohort = read(study + clinic, a=a, b=b, c="id,n,t|p,1,0|p,2,1.5")
    assert holds(cohort, time=[0, 1.5], lh_cuneus_thickness=[NAN, 2.5], **{"Left-Thalamus": [7, NAN]})
    assert (cohort.about.volumes, cohort.icv.tolist()) == (("CerebralWhiteMatterVol", "Left-Thalamus"), [1500, 1500])
    with pytest.raises(ValueError, match="labels but no times"):  # 1 and 2 number the scans: they are not years
        read(study)
    cohort = read(ADNI + 'ids = "{subject}_{time}.long.*"\ntime_unit = "months"\nmodalities.M = "Left-Thalamus-Proper"')
    assert holds(cohort, subject=["p", "p"], time=[0, 1 / 12])


def test_bids_sessions_that_name_no_month_use_their_dates(read, tmp_path):
    (tmp_path / "sub-01").mkdir()
    (tmp_path / "participants.tsv").write_text("participant_id\tsex\nsub-01\tF\nsub-02\tM\n")
    sessions = "session_id\tacq_time\tx\nses-a\t2020-01-01T09:00:00\t1\nses-b\t2024-01-01T10:00:00\tn/a\n"
    (tmp_path / "sub-01" / "sub-01_sessions.tsv").write_text(sessions)
    study = '[[tables]]\npath = "participants.tsv"\nscores = "x"\ncovariates = "sex"\n' + ADNI
    cohort = read(study, a="names,lHip|mri/sub-01_ses-b_T1w,3")
    assert holds(cohort, time=[0, 4], x=[1, NAN], lHip=[NAN, 3])
    assert (cohort.covariates["sex"].tolist(), counted(cohort, "no sessions")) == (["F", "F"], 1)


# Masks


def test_masks(read, tmp_path):
    def save(name, start, affine=None, size=8):
        voxels = np.zeros((size, 3, 3), np.uint8)
        voxels[start : start + 4, 1, 1] = 1
        nibabel.Nifti1Image(voxels, np.eye(4) if affine is None else affine).to_filename(tmp_path / f"{name}.nii")

    for name, start in {"1_0_L": 0, "1_0_R": 0, "1_1_L": 1, "1_1_R": 2, "2_1_L": 0, "2_1_R": 0}.items():
        save(name, start)
    study = PLAIN + '[[tables]]\npath = "{subject}_{time}_{side}.nii"'
    cohort = read(study, a=VISITS)
    np.testing.assert_allclose(cohort.shapes.iloc[:, :3], [[NAN] * 3, [3 / 4, 2 / 4, 5 / 8], [NAN] * 3, [NAN] * 3])
    assert counted(cohort, "no baseline") == 1
    for other in ({"affine": np.diag([-1, 1, 1, 1])}, {"size": 9}):
        save("1_1_R", 2, **other)
        with pytest.raises(ValueError, match="another grid"):
            read(study)
    header = (tmp_path / "1_1_R.nii").read_bytes()
    (tmp_path / "1_1_R.nii").write_bytes(header[:42] + struct.pack("<3h", *[9000] * 3) + header[48:])
    with pytest.raises(ValueError, match="voxels at most"):
        read(study)


# PLINK

GENES = PLAIN + '[[tables]]\npath = "g.bed"\n'


def write_bed(folder, ids="12", snps=2):
    counts = np.resize([[0.0, 1], [2, NAN]], (len(ids), snps))
    names = {"sid": [f"rs{j}" for j in range(snps)], "allele_1": ["A"] * snps, "allele_2": ["G"] * snps}
    to_bed(folder / "g.bed", counts, {"iid": list(ids)} | names)


def test_bed_and_raw_agree_and_count_the_allele_asked_for(read, tmp_path):
    write_bed(tmp_path)
    cohort = read(GENES, a=VISITS)
    assert holds(cohort, rs0_A=[0, 0, 2, 2], rs1_A=[1, 1, NAN, NAN])
    assert cohort.about.static == ("SNP",)
    assert holds(read(GENES, ["rs0_G"]), rs0_G=[2, 2, 0, 0])
    assert read(GENES + 'snps = ["rs1"]').modalities["SNP"] == ("rs1_A",)
    raw = "FID IID PAT MAT SEX PHENOTYPE rs1_A rs1_HET rs0_G(/A)\n0 2 0 0 1 -9 NA NA 0\n0 1 0 0 1 -9 1 1 2\n"
    (tmp_path / "g.raw").write_text(raw)
    pd.testing.assert_frame_equal(read(GENES.replace("bed", "raw"), list(cohort.features)).features, cohort.features)
    with pytest.raises(ValueError, match="not with that allele"):
        read(GENES.replace("bed", "raw") + 'snps = ["rs1_T"]')


@pytest.mark.parametrize(
    ("ids", "lines", "message"), [("1231", 4, "repeat an id"), ("12345", 4, "size"), ("1234", 3, "too short")]
)
def test_a_faulty_fam(read, tmp_path, ids, lines, message):
    write_bed(tmp_path, ids)
    fam = tmp_path / "g.fam"
    fam.write_text("\n".join(fam.read_text().splitlines()[:lines]))
    with pytest.raises(ValueError, match=message):
        read(GENES, a=VISITS)


def test_a_whole_genome_is_refused_unless_snps_are_listed(read, tmp_path):
    write_bed(tmp_path, snps=grids.MAX_COLUMNS + 1)
    with pytest.raises(ValueError, match="List those to read"):
        read(GENES, a=VISITS)
    assert read(GENES + 'snps = ["rs20000"]').modalities["SNP"] == ("rs20000_A",)
