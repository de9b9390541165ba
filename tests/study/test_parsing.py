import datetime

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cupdisc.errors import InputError
from cupdisc.study.dates import parse_dates
from cupdisc.study.file_matching import NO_MATCH, SEVERAL_MATCHES, match_files
from cupdisc.study.labels import get_visit_key
from cupdisc.study.numbers import convert_numeric_column, parse_ratios
from cupdisc.study.pattern import match_pattern

DEFAULT_PATTERN = "{patient}_{eye}_{visit}"


def parse_date_cells(*cells, date_order=None):
    return parse_dates(pd.Series(cells, dtype=object), "cell {}".format, date_order).tolist()


@pytest.mark.parametrize(
    ("pattern", "path", "expected"),
    [
        (DEFAULT_PATTERN, "site/007_OD_12.JPG", ("007", "OD", "12")),
        (DEFAULT_PATTERN, "P_001_left_2024_01_15.dcm", ("P_001", "left", "2024_01_15")),
        (DEFAULT_PATTERN, "7_oi_month_6.png", ("7", "oi", "month_6")),
        (DEFAULT_PATTERN, "7_L_1.5.png", ("7", "L", "1.5")),
        (DEFAULT_PATTERN, "7_OD_1_b.jpg", None),
        (DEFAULT_PATTERN, "7_OD_1 (2).jpg", None),
        (DEFAULT_PATTERN, "7_OX_1.jpg", None),
        (DEFAULT_PATTERN + "*", "7_OD_12 (2).jpg", ("7", "OD", "12")),
        (DEFAULT_PATTERN + "*", "7_OD_2024-01-15_b.jpg", ("7", "OD", "2024-01-15")),
        (DEFAULT_PATTERN + "*", "7_OD_15.01.2024.jpg", ("7", "OD", "15.01.2024")),
        (DEFAULT_PATTERN + ".jpg", "7_R_1.jpg", ("7", "R", "1")),
        ("{patient}-{eye}-{visit}*", "A-7-R-1-b.jpg", ("A-7", "R", "1")),
        ("{patient}{eye}", "RET002OS.webp", ("RET002", "OS")),
        ("{patient}{eye}", "002_color.jpg", None),
        ("{patient}*", "P-001_x.jpg", ("P-001",)),
        ("*_{eye}*", "a_rest_L_1.jpg", ("L",)),
        (r"{patient}\{visit}\*_{eye}", "a/Müller 1/Follow up 2/IMG_3_RE.tif", ("Müller 1", "Follow up 2", "RE")),
        ("{patient}/**/{eye}", "7/a/b/right eye.jpg", ("7", "right eye")),
        ("{patient}/{patient}_{eye}", "7/8_OD.jpg", None),
        ("{site}/{patient}_{date}T??????", "north/7_20240115T101500.jpg", ("north", "7", "20240115")),
    ],
)
def test_a_pattern_reads_its_fields(pattern, path, expected):
    fields = match_pattern(pattern, [path]).dropna()
    assert (tuple(fields.iloc[0]) if len(fields) else None) == expected


@pytest.mark.parametrize(
    ("pattern", "message"),
    [("{patient", "unmatched brace"), ("{}", "not a field name"), ("*.jpg", "no field"), ("{a}{b}", "separator")],
)
def test_a_malformed_pattern_is_refused(pattern, message):
    with pytest.raises(InputError, match=message):
        match_pattern(pattern, ["a.jpg"])


@pytest.mark.parametrize(
    "text",
    [
        *("2024-03-04", "2024/3/4", "20240304", "2024-03-04 10:15:00", "2024-03-04T10:15:00+01:00", "20240304101500"),
        *("04.03.2024", "4.3.24", "4 March 2024", "04-Mar-24", "04MAR2024", "March 4th, 2024", "Mon, 4 Mar 2024"),
        *("4. März 2024", "4 de marzo de 2024", "45355"),
    ],
)
def test_date_spellings(text):
    assert parse_date_cells(text, None) == ["2024-03-04", None]


@given(st.lists(st.dates(datetime.date(1990, 1, 1), datetime.date(2040, 1, 1)), min_size=1), st.booleans())
def test_a_column_with_slashes_is_read_correctly_or_refused(dates, is_day_first):
    cells = [date.strftime("%d/%m/%Y" if is_day_first else "%m/%d/%Y") for date in dates]
    if any(date.day > 12 for date in dates) or all(date.day == date.month for date in dates):
        assert parse_date_cells(*cells) == [date.isoformat() for date in dates]
    else:
        with pytest.raises(InputError, match="ambiguous"):
            parse_date_cells(*cells)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (("2024-01-20", "03/04/2024"), r"cell 1: the date '03/04/2024' is ambiguous \(2024-03-04 or 2024-04-03\)"),
        (("13/01/2024", "01/13/2024", "03/04/2024"), "cell 2: .* ambiguous"),
        (("24-01-15",), "ambiguous"),
        (("31/02/2024",), "cell 0: '31/02/2024' is not a date"),
        (("soon",), "not a date"),
    ],
)
def test_an_ambiguous_or_invalid_date_names_its_cell(cells, message):
    with pytest.raises(InputError, match=message):
        parse_date_cells(*cells)


def test_date_order_settles_an_ambiguous_date():
    assert parse_date_cells("03/04/2024", "2024-01-02", date_order="mdy") == ["2024-03-04", "2024-01-02"]


def test_ratios():
    assert parse_ratios(pd.Series(["0,45", ".45", "45 %", "4.5E-01"]), str).tolist() == [0.45] * 4
    for text in ("45", "0.4-0.5", "-0.1"):
        with pytest.raises(InputError, match=f"cell 1: '{text}' is not a ratio"):
            parse_ratios(pd.Series(["0.3", text]), "cell {}".format)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [(["1,5", "−2"], [1.5, -2]), (["007", "8"], None), (["1,234", "5"], None), (["1,234", "5,5"], [1.234, 5.5])],
)
def test_only_unambiguous_numbers_are_converted(cells, expected):
    assert convert_numeric_column(pd.Series(cells)).tolist() == (expected or cells)


def test_files_match_by_their_longest_common_tail():
    paths = ["/x/v1/a.jpg", "/x/v2/a.jpg", "/x/007.jpg", "/x/b.jpg", "/x/b.png", "/x/v1/c.jpg"]
    expected = {
        r"C:\export\V2\A.JPG": 1,
        "v1/a": 0,
        "a.jpg": SEVERAL_MATCHES,
        "7": 2,
        "b.png": 4,
        "b": SEVERAL_MATCHES,
        "v1/c.jpg": 5,
        "v2/c.jpg": NO_MATCH,
        "d": NO_MATCH,
        None: NO_MATCH,
    }
    assert dict(zip(expected, match_files(list(expected), paths), strict=True)) == expected


@pytest.mark.parametrize(
    "labels", [["1", "V2", "10"], ["screening", "Baseline", "2w", "month 6", "1y", "18m", "final"], ["pre", "post"]]
)
def test_visit_labels_sort_in_time(labels):
    assert sorted([*labels[1:], labels[0]], key=get_visit_key) == labels
