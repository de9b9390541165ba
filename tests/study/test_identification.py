from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from photo_files import save_dicom
from PIL import Image
from study_results import write_results

from cupdisc.errors import InputError
from cupdisc.study.analysis import StudyOptions, build_study
from cupdisc.study.identification import KeySources, identify_patients
from cupdisc.study.problems import Problem

ROWS = [("007_OD_1.jpg", 0.4), ("007_OS_1.jpg", 0.5), ("007_OD_2.jpg", 0.6), ("012_OD_1.jpg", 0.3)]


def get_values(frame, column):
    return [None if pd.isna(value) else value for value in frame[column]]


def get_problems(study):
    return list(study.problems[["problem", "location"]].itertuples(index=False, name=None))


def test_without_a_source_each_photo_is_its_own_patient(make_study):
    study = make_study(ROWS, pattern=None)
    assert not study.has_patients
    assert sorted(study.eyes["patient"]) == sorted(file for file, _ in ROWS)


def test_unmatched_photos_and_rows_are_listed_and_kept(make_study):
    study = make_study([*ROWS, ("scan.jpg", 0.2)], tables=["Cohort 2024\n\nMRN;IOP\n7;14,5\n99;20\n"])
    assert get_values(study.photos, "IOP") == [14.5, 14.5, 14.5, None, None]
    assert get_values(study.photos, "patient") == ["007", "007", "007", "012", None]
    assert get_values(study.photos, "left_out_reason") == [None] * 4 + ["patient unknown"]
    assert get_problems(study) == [
        (Problem.PATTERN_MISMATCH, "scan.jpg"),
        (Problem.PHOTO_WITHOUT_ROW, "012_OD_1.jpg"),
        (Problem.PHOTO_WITHOUT_ROW, "scan.jpg"),
        (Problem.ROW_WITHOUT_PHOTO, "table0.csv, line 5"),
    ]


@pytest.mark.parametrize(
    "table",
    [
        "file,iop\n007_OD_1,1\n007_os_1.JPG,2\n007_OD_2.png,3\n012_OD_1.jpg,4\n",
        "id,eye,Visit No,iop\n7,R,V1,1\n7,L,V1,2\n7,R,V2,3\n12,OU,01,4\n",
        "patient,visit,iop OD,iop (OS)\n007,1,1,2\n007,2,3,\n012,1,4,9\n",
    ],
)
def test_layouts_of_a_table_give_the_same_values(make_study, table):
    study = make_study(ROWS, tables=[table])
    assert get_values(study.photos, "iop") == [1, 2, 3, 4]
    assert study.problems.empty


def test_a_table_by_file_gives_the_keys_for_a_table_by_patient(make_study):
    keys = "Image,Patient ID,Side,Exam date\na,007,L,13/02/2024\nb,007,L,01/02/2024\n"
    study = make_study([("a.jpg", 0.5), ("b.jpg", 0.4)], None, ["patient,date,iop\n7,2024-02-01,15\n", keys])
    assert get_values(study.eyes, "visit") == ["2024-02-01", "2024-02-13"]
    assert get_values(study.eyes, "iop") == [15, None]
    assert study.changes[["days", "vcdr_change"]].to_numpy().tolist() == [[12, 0.1]]


def test_dates_from_a_table_order_the_visits(make_study):
    study = make_study(ROWS, tables=["patient,visit,date\n7,1,2024-05-01\n7,2,2023-05-01\n"])
    assert study.changes[["from_visit", "to_visit", "days"]].to_numpy().tolist() == [["2", "1", 366]]


def test_ids_that_differ_in_leading_zeros_stay_apart(make_study):
    study = make_study([("007_OD_1.jpg", 0.4), ("7_OD_1.jpg", 0.5)], tables=["patient,age\n7,50\n007,60\n"])
    assert get_values(study.photos, "age") == [60, 50]
    assert set(study.problems["problem"]) == {Problem.SIMILAR_PATIENTS}


def test_the_stated_eye_is_used_unless_one_was_set_in_review(make_study):
    rows = [("1_OD_1.jpg", 0.4, {"eye": "left"}), ("2_OD_1.jpg", 0.4, {"eye": "left", "eye_source": "user"})]
    study = make_study([*rows, ("3_OI_1.jpg", 0.4, {"eye": "left"})], tables=["file,eye\n1_OD_1,R\n2_OD_1,\n3_OI_1,R"])
    assert get_values(study.eyes, "eye") == ["right", "left", "left"]
    assert get_values(study.eyes, "eye_mismatch") == [True, True, False]
    assert get_problems(study) == [
        (Problem.EYE_MISMATCH, "1_OD_1.jpg"),
        (Problem.EYE_MISMATCH, "2_OD_1.jpg"),
        (Problem.CONFLICT, "3_OI_1.jpg"),
    ]


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ("file,date\n007_OD_1,03/04/2024\n", {}, "table0.csv, line 2, column 'date': the date '03/04/2024' is ambig"),
        ("patient,eye\n7,up\n", {}, "line 2, column 'eye': eye is 'up'"),
        ("patient,age\n7,50\n12,1\n7,51\n", {}, "line 4: has the same patient as line 2, but other values"),
        ("file,age\n007_OD_1,50\n007_OD_1.jpg,51\n", {}, "line 3: has the same photo as line 2"),
        ("patient,age\nx,50\n", {}, "no row matches .* 'x', and the first photo is '007_OD_1.jpg'"),
        ("a,b\n1,2\n", {}, "`file` or a `patient` column"),
        ("patient,age\n7,50\n", {"pattern": None}, "no photo has a patient"),
        ("patient,age\n7,50\n", {"pattern": "{patient}-{eye}"}, "matches no photo, such as '007_OD_1.jpg'"),
        ("patient,age\n7,50\n", {"group": "sex"}, "--group: there is no column 'sex'; choose from age"),
        ("patient,cdr\n7,50\n", {"reference": "CDR"}, "line 2, column 'cdr': '50' is not a ratio"),
    ],
)
def test_a_bad_table_or_option_is_named(make_study, table, options, message):
    with pytest.raises(InputError, match=message):
        make_study(ROWS, tables=[table], **options)


def test_every_sheet_of_a_workbook_is_joined():
    workbook = openpyxl.Workbook()
    for rows in ([["patient", "age"], [7, 50]], [["Subject", "Age"], [12, 60.5]]):
        sheet = workbook.create_sheet()
        for row in rows:
            sheet.append(row)
    workbook.save("table.xlsx")
    sources = KeySources("{patient}_*", tables=[Path("table.xlsx")])
    study = build_study([write_results("results", ROWS)], StudyOptions(sources))
    assert get_values(study.photos, "age") == [50, 50, 50, 60.5]


def test_columns_added_to_the_measurements_are_a_table():
    path = write_results("results", ROWS) / "measurements.csv"
    table = pd.read_csv(path).assign(Patient=["a", "a", "b", "b"], eye=["right", "left"] * 2, arm=[1.5, 1.5, 2, 2])
    table.to_csv(path, sep=";", decimal=",", index=False)
    study = build_study([path.parent], StudyOptions(group="arm"))
    assert study.patients[["patient", "vcdr_max", "arm"]].to_numpy().tolist() == [["a", 0.5, 1.5], ["b", 0.6, 2]]


def test_dicom_headers_are_read_only_on_request(tmp_path):
    for name, date in (("a.dcm", "20240229"), ("b.dcm", "20230101")):
        save_dicom(Image.new("RGB", (32, 32)), tmp_path / name, PatientID="007", Laterality="L", AcquisitionDate=date)
    results = write_results("results", [("a.dcm", 0.5), ("b.dcm", 0.4), ("gone.dcm", 0.3)], tmp_path)
    tables = build_study([results], StudyOptions()).get_tables().values()
    assert not any("007" in table.to_csv() or "2024" in table.to_csv() for table in tables)
    study = build_study([results], StudyOptions(KeySources(dicom=True)))
    assert study.changes.iloc[0, :5].tolist() == ["007", "left", "2023-01-01", "2024-02-29", 424]
    assert get_problems(study) == [(Problem.NO_DICOM_HEADER, "gone.dcm")]


def test_several_results_directories_are_pooled_only_if_comparable():
    first = write_results("first", [("7_OD.jpg", 0.4)], "/export/visit1")
    second = write_results("second", [("7_OD.jpg", 0.5)], "/export/visit2")
    options = StudyOptions(KeySources("{visit}/{patient}_{eye}"))
    assert build_study([first, second, first], options).changes["vcdr_change"].tolist() == [0.1]
    for difference, message in (({"fingerprint": "1"}, "different models"), ({"convention": "origa"}, "origa")):
        with pytest.raises(InputError, match=message):
            build_study([first, write_results("second", [("7_OD.jpg", 0.5)], **difference)], options)


def test_identify_patients_needs_no_results_directory():
    assert identify_patients(["a/7_OD.jpg", "x.jpg"], "{patient}_{eye}", []) == {"a/7_OD.jpg": "7"}
    assert identify_patients(["x.jpg"], None, []) == {}
