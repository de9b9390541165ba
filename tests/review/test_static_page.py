"""review.html, opened from the file system."""

import csv
from pathlib import Path
from urllib.parse import unquote

import pytest
from selenium.webdriver import Keys

from cupdisc.photos.masks import CUP, PALETTE, RIM
from cupdisc.results.review_page import write_review_page

SPECIAL_ROWS = {
    5: {"status": "corrected", "vcdr_low": None, "vcdr_high": None},
    70: {"status": "review", "reason": "dark"},
    80: {"status": "no_disc", "reason": "none", "vcdr": None, "vcdr_low": None, "vcdr_high": None},
    90: {"status": "review", "reason": "blurred; dark"},
}


def iter_rows(row_count):
    for index in range(row_count):
        vcdr, half_width = (index % 100) / 100, 0.2 if index == 777 else 0.0625
        row = {"file": f"{index:06}.jpg", "status": "ok", "vcdr": vcdr, "eye": "left" if index % 4 else None}
        yield row | {"vcdr_low": vcdr - half_width, "vcdr_high": vcdr + half_width} | SPECIAL_ROWS.get(index, {})


@pytest.fixture
def open_rows(page, tmp_path):
    def write_and_open(rows, url_hash=""):
        write_review_page(tmp_path / "review.html", rows)
        page.open_url((tmp_path / "review.html").as_uri() + url_hash)

    return write_and_open


def test_segment_writes_a_page_that_shows_every_overlay_and_name(page, save_photo, run_segment):
    names = ["<b>.jpg", "<!--<script>.jpg", "a</script><i>.jpg", "50% #1?&amp;.jpg", "Œil 'é\".jpg"]
    for name in names:
        path = save_photo(name)
    path.with_name("empty.jpg").touch()
    page.open_url((run_segment() / "review.html").as_uri())
    assert sorted(page.get_texts("main .name")) == sorted([*names, "empty.jpg"])
    page.wait_until(lambda: page.map_elements("main img", "element.naturalWidth") == [480] * len(names))
    links = page.map_elements("main a", "element.pathname")
    assert [Path(unquote(link)).is_file() for link in links] == [True] * len(names)
    assert page.get_texts(".name *") == []
    assert page.evaluate("document.documentElement.scrollWidth <= document.documentElement.clientWidth")
    page.set_filter("search", "œIL")
    assert page.get_texts("main .name") == ["Œil 'é\".jpg"]


def test_a_hundred_thousand_photos_are_sorted_filtered_and_paged(page, open_rows):
    open_rows(iter_rows(100_000), "#order=name&page=99999")
    assert page.get_text("#count") == "99,961–100,000 of 100,000 photos"
    assert page.get_texts("main .name")[-1] == "099999.jpg"
    page.click_element("#clear")
    names = page.get_texts("main .name")
    assert (names[:4], len(names)) == (["000090.jpg", "000070.jpg", "000080.jpg", "000777.jpg"], 60)
    assert page.get_texts("#histogram button") == ["5,000"] * 16 + ["4,999"] + ["5,000"] * 3
    assert page.get_text("#summary").startswith("99,999 measured; median 0.49")
    page.set_filter("reason", "dark")
    page.set_filter("order", "lowest")
    assert page.get_texts("main .name") == ["000070.jpg", "000090.jpg"]
    page.set_filter("status", "ok")
    assert (page.get_texts("main .name"), page.get_text("#count")) == ([], "0 photos (100,000 in all)")


def test_the_summary_follows_the_range_and_photos_of_unknown_eye_are_counted(page, open_rows):
    open_rows(iter_rows(200))
    page.click_element("#histogram button", 7)
    assert page.has_focus("#histogram button", 7)
    assert page.get_text("#count") == "1–10 of 10 photos (200 in all)"
    assert page.get_text("#summary").startswith("10 measured; median 0.37,")
    assert page.get_text("#omitted") == ""
    page.set_filter("eye", "left")
    assert page.get_text("#omitted") == "Left out: 2 photos of unknown eye."
    page.set_filter("eye", "unknown")
    assert (sorted(page.get_texts("main .name")), page.get_text("#omitted")) == (["000036.jpg", "000136.jpg"], "")
    page.click_element("#clear")
    page.set_filter("status", "doubtful")
    assert page.get_texts("main .name") == ["000090.jpg", "000070.jpg", "000080.jpg"]


def test_the_enlarged_view_has_buttons_and_a_position_and_returns_the_focus(page, open_rows):
    open_rows(iter_rows(61), "#order=name")
    page.click_element("main .overlay", 58)
    page.press_keys(Keys.RIGHT)
    assert (page.get_text("#viewer-position"), page.get_text("#viewed .name")) == ("60 of 61", "000059.jpg")
    page.click_element("#viewer-next")
    assert (page.get_text("#viewer-position"), page.get_text("#count")) == ("61 of 61", "61–61 of 61 photos")
    assert page.has_focus("#viewer-next[aria-disabled=true]")
    page.click_element("#viewer-previous")
    page.press_keys(Keys.ESCAPE)
    page.wait_until(lambda: page.has_focus("main .overlay", 59))
    page.click_element("#next")
    assert page.has_focus("#next[aria-disabled=true]")


def test_a_pasted_name_is_found(page, open_rows):
    open_rows({"file": name, "status": "ok"} for name in ["site 1/left eye.jpg", "site 2/a  b.jpg", "site 2/c.jpg"])
    for text in [" left eye.jpg\t", "left\xa0eye", "\u200bLEFT  eye\u202c", "site 1\\left", "./site 1/left"]:
        page.set_filter("search", text)
        assert page.get_texts("main .name") == ["site 1/left eye.jpg"], text
    page.set_filter("search", "a  b")
    assert page.get_texts("main .name") == ["site 2/a  b.jpg"]


def test_the_export_has_the_filtered_rows_and_no_formulas(page, open_rows, download_directory):
    note = '=1+1, "é"\nsecond line'
    open_rows(
        [{"file": "=a.jpg", "status": "accepted", "vcdr": 0.9, "review_note": note}, *iter_rows(100)], "#from=0.3"
    )
    page.click_element("#export")
    path = download_directory / "filtered_photos.csv"
    page.wait_until(path.exists)
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 70  # more than one page
    assert (rows[0]["file"], rows[0]["vcdr"], rows[0]["reason"]) == ("000090.jpg", "0.9", "blurred; dark")
    assert (rows[-1]["file"], rows[-1]["review_note"], rows[-1]["eye"]) == ("./=a.jpg", f"'{note}", "")


def test_a_reload_after_a_rerun_shows_the_new_overlay(page, save_photo, run_segment):
    def capture_overlay():
        page.wait_until(lambda: page.map_elements("main img", "element.naturalWidth") == [480])
        return page.driver.find_element("css selector", "main img").screenshot_as_png

    save_photo("a.jpg", cup=20)
    url = (run_segment() / "review.html").as_uri()
    page.open_url(url)
    first_source, first_overlay = page.map_elements("main img", "element.src"), capture_overlay()
    save_photo("a.jpg", cup=45)
    run_segment()
    page.driver.refresh()
    assert capture_overlay() != first_overlay
    assert page.map_elements("main img", "element.src") != first_source


def test_the_legend_has_the_colours_of_the_masks(page, open_rows):
    open_rows([])
    colours = page.map_elements("header .disc, header .cup", "getComputedStyle(element).color")
    assert colours == [f"rgb{tuple(PALETTE[label].tolist())}" for label in (RIM, CUP)]
