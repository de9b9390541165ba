"""One printable page per eye: its visits side by side, their measures, and the rim around the clock."""

from __future__ import annotations

import logging
import math
import re
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pandas as pd
from tqdm import tqdm

import cupdisc
from cupdisc.batch.review_store import ReviewStore
from cupdisc.errors import FileError, InputError
from cupdisc.photos.masks import CUP, PALETTE, RIM
from cupdisc.reporting.rendering import get_template_environment
from cupdisc.study.analysis import Study
from cupdisc.study.eye_figures import CROP_SCALE, DiscPicture, build_disc_picture, render_eye_plots
from cupdisc.study.formatting import format_number
from cupdisc.study.labels import normalize_id
from cupdisc.study.series import map_unique

logger = logging.getLogger(__name__)

MAX_PAGE_COUNT = 2000


def select_page_eyes(study: Study, patients: Sequence[str]) -> pd.DataFrame:
    """Return the rows of `study.eyes` of `patients`, or all rows if that is empty.

    Raises:
        InputError: a patient has no row, or there would be more than `MAX_PAGE_COUNT` pages.
    """
    eyes = study.eyes
    if patients:
        ids = map_unique(eyes["patient"], normalize_id)
        for patient in patients:
            if not (ids == normalize_id(patient)).any():
                raise InputError(f"--eye-pages: the study uses no photo of a patient {patient!r}")
        eyes = eyes[ids.isin(list(map(normalize_id, patients)))]
    if (page_count := len(eyes.drop_duplicates(["patient", "eye"]))) > MAX_PAGE_COUNT:
        raise InputError(
            f"--eye-pages would write {page_count:,} pages, and the limit is {MAX_PAGE_COUNT:,}; "
            "name the patients after it, as in --eye-pages 007 012"
        )
    return eyes


def write_eye_pages(study: Study, eyes: pd.DataFrame, directory: Path) -> None:
    """Create `directory`, with an index.html and a page for each eye in `eyes`, which is from `select_page_eyes`."""
    directory.mkdir()
    environment = get_template_environment(__package__)
    photos = _select_typical_photos(study, eyes)
    limit = study.repeatability.limit if study.repeatability else math.nan
    links: dict[str, tuple[str, str]] = {}
    groups = eyes.fillna({"eye": ""}).groupby(["patient", "eye"], sort=False)
    with ExitStack() as stack:
        reader = _PictureReader(stack, study.options.photo_directory)
        for (patient, eye), visits in tqdm(groups, unit="page", disable=None):
            visit_photos = photos.loc[visits.index].to_dict("records")
            pictures = [reader.read_picture(photo) for photo in visit_photos]
            labels = [visit[:16] for visit in visits["visit"].fillna("")]
            title = f"Patient {patient}" if study.has_patients else patient
            title += f", {eye} eye" if eye else ""
            page = environment.get_template("eye_page.html.jinja").render(
                title=title,
                visits=list(
                    zip(
                        visits.astype(object).where(visits.notna(), None).to_dict("records"),
                        visit_photos,
                        pictures,
                        strict=True,
                    )
                ),
                plots=render_eye_plots(visits, labels, pictures, limit),
                limit=study.repeatability and limit,
                colours={
                    "disc": "#{:02x}{:02x}{:02x}".format(*PALETTE[RIM]),
                    "cup": "#{:02x}{:02x}{:02x}".format(*PALETTE[CUP]),
                },
                crop_scale=CROP_SCALE,
                results=study.results,
                number=format_number,
                version=cupdisc.__version__,
            )
            filename = _get_unused_filename(f"{patient}_{eye or 'eye'}", links)
            links[filename.casefold()] = filename, title
            (directory / filename).write_text(page, encoding="utf-8", errors="replace")
    index = environment.get_template("eye_index.html.jinja").render(links=links.values())
    (directory / "index.html").write_text(index, encoding="utf-8", errors="replace")
    if reader.errors:
        logger.warning("Photos missing from the eye pages: %d, such as %s", len(reader.errors), reader.errors[0])


class _PictureReader:
    """Reads photos and their current outlines, keeping each results directory open in `stack`."""

    def __init__(self, stack: ExitStack, photo_directory: Path | None) -> None:
        self.errors: list[FileError] = []
        self._stack, self._photo_directory = stack, photo_directory
        self._stores: dict[str, ReviewStore] = {}

    def read_picture(self, row: dict[str, Any]) -> DiscPicture | None:
        """Return the picture of a row of `Study.photos`; None if its outline is not stored."""
        if row["results"] not in self._stores:
            self._stores[row["results"]] = self._stack.enter_context(ReviewStore(row["results"], self._photo_directory))
        store, photo = self._stores[row["results"]], None
        try:
            label_map = store.get_state(row["file"]).label_map
        except KeyError:
            label_map = None
        if label_map is None:
            self.errors.append(FileError(row["name"], "its mask is missing"))
            return None
        try:
            photo = store.read_photo(row["file"])
        except FileError as error:
            self.errors.append(error)
        # The vessels decide which side is nasal, even where the photo is mislabelled or mirrored.
        eye = next((eye for eye in (row["detected_eye"], row["eye"]) if isinstance(eye, str)), None)
        return build_disc_picture(photo, label_map, None if row["rotation_deg"] == 90 else eye)


def _select_typical_photos(study: Study, eyes: pd.DataFrame) -> pd.DataFrame:
    """Return, by index of `eyes`, the used photo whose vCDR is nearest to the row's mean."""
    photos = study.photos[study.photos["eye_row"].isin(eyes.index)].astype({"eye_row": int})
    deviations = (photos["vcdr"] - photos["eye_row"].map(eyes["vcdr"])).abs()
    return photos.loc[deviations.groupby(photos["eye_row"]).idxmin()].set_index("eye_row")


def _get_unused_filename(stem: str, used_names: dict[str, Any]) -> str:
    stem = re.sub(r"[^A-Za-z0-9_-]+", "_", stem)[-100:]
    filename = f"{stem}.html"
    return f"{stem}_{len(used_names)}.html" if filename.casefold() in used_names else filename
