import datetime

import openpyxl
import pytest

from cupdisc.data.tables import read_tables
from cupdisc.errors import InputError


def has_patient_column(cells):
    return "patient" in cells


def test_csv_cells_stay_text_and_keep_their_line_numbers(tmp_path):
    text = 'patient\n\npatient;iop;note\n007;17,5;"a\nb" \n;;\npatient;iop;note\n="008";"9" ;\n009\n'
    (tmp_path / "a.csv").write_text(text)
    (table,) = read_tables(tmp_path / "a.csv", has_patient_column)
    assert (table.header, table.header_line_number, table.delimiter) == (["patient", "iop", "note"], 3, ";")
    assert table.rows == [["007", "17,5", "a\nb"], ["008", "9", ""], ["009", "", ""]]
    assert table.line_numbers == [4, 8, 9]


def test_workbook_numbers_dates_and_merged_cells(tmp_path):
    workbook = openpyxl.Workbook()
    sheet = workbook.active
    for row in (
        [],
        [None, "patient", "iop", "date"],
        [None, "007", 17.5, datetime.date(2024, 2, 1)],
        [None, None, 9.0],
    ):
        sheet.append(row)
    sheet.merge_cells("B3:B4")
    workbook.create_sheet().append(["About"])
    workbook.save(tmp_path / "a.xlsx")
    (table,) = read_tables(tmp_path / "a.xlsx", has_patient_column)
    assert table.rows == [["", "007", "17.5", "2024-02-01"], ["", "007", "9", ""]]
    assert table.describe_row(1).endswith("a.xlsx, sheet Sheet, line 4")


def test_an_unclosed_quote_in_any_column_is_an_error(tmp_path):
    (tmp_path / "a.csv").write_text('patient,note\n1,"open\n2,\n')
    with pytest.raises(InputError, match="line 2: is a closing quote missing"):
        read_tables(tmp_path / "a.csv", has_patient_column)


@pytest.mark.parametrize("name", ["missing.csv", "damaged.xlsx"])
def test_an_unreadable_file_is_named(tmp_path, name):
    (tmp_path / "damaged.xlsx").write_text("patient\n1\n")
    with pytest.raises(InputError, match=f"{name}: cannot be read as a table"):
        read_tables(tmp_path / name, has_patient_column)
