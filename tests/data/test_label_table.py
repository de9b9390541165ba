import openpyxl
import pytest

from cupdisc.data import tables
from cupdisc.data.label_table import read_label_table
from cupdisc.errors import InputError

REFERENCE_CSV = "id,patient,eye,glaucoma,split\n001,7,left,1,train\n002,é,right,0,test\n"
EXPECTED_METADATA = {
    "001": {"patient": "7", "eye": "left", "glaucoma": 1, "split": "training"},
    "002": {"patient": "é", "eye": "right", "glaucoma": 0, "split": "test"},
}


def read_metadata(path):
    return {row.photo: row.parse_metadata() for row in read_label_table(path)}


@pytest.mark.parametrize(
    "text",
    [
        REFERENCE_CSV,
        REFERENCE_CSV.replace(",", ";"),
        REFERENCE_CSV.replace(",", "\t"),
        REFERENCE_CSV.replace(",", ", "),
        "\ufeff" + REFERENCE_CSV.replace("\n", "\r\n"),
        REFERENCE_CSV.upper(),
        REFERENCE_CSV.replace("\n", "\n\n,,,,\n"),
        "Glaucoma clinic, 2024; all eyes\n\n" + REFERENCE_CSV,
        "sep=;\n" + REFERENCE_CSV.replace(",", ";"),
        REFERENCE_CSV + ",2,,1,\n",
        'No,File name,Patient ID,Laterality,Diagnosis,Split,Note\n1,="001",007,OS,Yes,Training,"a,\nb"\n'
        "2,'002,É,OD,non-glaucoma,Testing\n",
    ],
)
def test_a_table_reads_the_same_however_it_is_saved(tmp_path, text):
    (tmp_path / "labels.csv").write_bytes(text.encode())
    assert read_metadata(tmp_path / "labels.csv") == EXPECTED_METADATA


def test_an_excel_workbook(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["About this file"])
    sheet = workbook.create_sheet()
    for row in (["Title"], [], ["ID", "Patient", "Eye", "Glaucoma", "Split"]):
        sheet.append(row)
    sheet.append(["001", 7, "left", True, "train"])
    sheet.append(["002", "é", "right", 0.0, "test"])
    workbook.save(tmp_path / "labels.xlsx")
    assert read_metadata(tmp_path / "labels.xlsx") == EXPECTED_METADATA


def test_unknown_cells_and_unused_columns_are_left_out(tmp_path):
    (tmp_path / "labels.csv").write_text("id,glaucoma,eye,note\na,suspect,N/A,café\n", encoding="cp1252")
    assert read_metadata(tmp_path / "labels.csv") == {"a": {}}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"id,glaucoma\na,2\n", "line 2: glaucoma is '2'"),
        (b"id,eye\na,1\n", "line 2: eye is '1'; write left or right"),
        (b"id,glaucoma,Diagnosis\na,1,0\n", "both 'glaucoma' and 'Diagnosis'"),
        (b"id,patient\na,Doe, Jane\n", "line 2: has more cells"),
        (b'id,patient\na,"1\nb,2\n', "closing quote"),
        (b"a,1\nb,0\n", "no rows under a header"),
        (REFERENCE_CSV.encode("cp1252"), "line 3: is not UTF-8"),
        (REFERENCE_CSV.encode("utf-16"), "CSV UTF-8"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_cause(tmp_path, content, cause):
    (tmp_path / "labels.csv").write_bytes(content)
    with pytest.raises(InputError, match=rf"labels\.csv.*{cause}"):
        read_metadata(tmp_path / "labels.csv")


def test_a_huge_table_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_TABLE_BYTES", 10)
    (tmp_path / "labels.csv").write_bytes(REFERENCE_CSV.encode())
    with pytest.raises(InputError, match="at most"):
        read_metadata(tmp_path / "labels.csv")
