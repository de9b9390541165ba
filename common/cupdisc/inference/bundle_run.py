"""The input and output of `python -m monai.bundle run` on an inference.json."""

from __future__ import annotations

import logging
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from ignite.engine import Engine, Events
from monai.bundle import ConfigParser
from monai.data import DataLoader, Dataset

from cupdisc import layout
from cupdisc.batch.bundle_outputs import BundleOutputs
from cupdisc.errors import InputError
from cupdisc.geometry import Box
from cupdisc.photos.discovery import find_common_directory, find_photos, to_absolute_path
from cupdisc.results.measurements import format_status_counts
from cupdisc.results.table import write_table
from cupdisc.workflow import check_overrides, get_running_workflow, unwrap_input_errors

logger = logging.getLogger(__name__)

_MASK_DIRECTORIES = (layout.MASKS_DIRECTORY, layout.ARCHIVE_DIRECTORY)


def photo_items(dataset_dir: str | Path, output_dir: str | Path) -> list[dict[str, str]]:
    """Return an item with "image", "path" and "file" for each photo in `dataset_dir`, but no mask of `output_dir`."""
    if dataset_dir == "":
        return []  # MONAI's checks of a config build the dataset without having any data
    # The command line parses a directory name such as 2024 as a number.
    input_directory = str(dataset_dir)
    mask_directories = [to_absolute_path(str(output_dir)) / name for name in _MASK_DIRECTORIES]
    root = find_common_directory([input_directory])
    paths = find_photos([to_absolute_path(input_directory)])
    return [
        {"image": str(path), "path": str(path), "file": path.relative_to(root).as_posix()}
        for path in paths
        if not any(map(path.is_relative_to, mask_directories))
    ]


def run_on_photos() -> None:
    """Run the `evaluator` of the running config, after checking its overrides and that its `dataset` is not empty."""
    with unwrap_input_errors():
        workflow = get_running_workflow()
        original = ConfigParser.load_config_file(workflow.config_root_path / "inference.json")
        check_overrides(workflow.parser.get(), original)
        if not workflow.parser.get_parsed_content("dataset"):
            raise InputError("no photos found; give a directory of photos as --dataset_dir")
        workflow.parser.get_parsed_content("evaluator").run()


class PhotoLoader(DataLoader):
    """Yields one photo at a time, in the form in which MONAI Label passes it: only the image gets a batch axis."""

    def __init__(self, dataset: Dataset) -> None:
        super().__init__(dataset, batch_size=1, collate_fn=_add_batch_axis)


def _add_batch_axis(items: Sequence[dict[str, Any]]) -> dict[str, Any]:
    (item,) = items
    return item | {"image": item["image"][None]}


class TableWriter(ABC):
    """An evaluator's handler that writes each photo's "result" as a row of the table `filename` in `output_dir`."""

    def __init__(self, output_dir: str | Path, filename: str) -> None:
        self.directory = Path(str(output_dir))
        if (self.directory / layout.STATE_DIRECTORY).exists():
            raise InputError(f"{output_dir}: holds results of `cupdisc segment`; give another --output_dir")
        self.table_path = self.directory / filename
        self.rows: list[dict[str, Any]] = []

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.ITERATION_COMPLETED, self.add_row)
        engine.add_event_handler(Events.COMPLETED, self.flush_rows)

    def add_row(self, engine: Any) -> None:
        self.rows.append({"file": engine.state.batch["file"], **engine.state.output["result"]})

    def flush_rows(self) -> None:
        self.write_rows()
        logger.info("%s: %s", self.table_path, format_status_counts(Counter(row["status"] for row in self.rows)))
        self.rows = []

    @abstractmethod
    def write_rows(self) -> None:
        """Write `rows` to `table_path`."""


class BoxWriter(TableWriter):
    """Writes a localiser's boxes.csv into `output_dir`."""

    def __init__(self, output_dir: str | Path) -> None:
        super().__init__(output_dir, "boxes.csv")

    def write_rows(self) -> None:
        write_table(self.table_path, ("file", "status", "reason", "score", *Box._fields), self.rows)


class MaskWriter(TableWriter):
    """Writes a segmenter's masks and measurements.csv into `output_dir`, with `cupdisc segment`'s names and columns."""

    def __init__(self, output_dir: str | Path) -> None:
        super().__init__(output_dir, layout.TABLE_FILENAME)

    @cached_property
    def outputs(self) -> BundleOutputs:
        """Created at the first photo, so that building a config writes nothing."""
        return BundleOutputs(self.directory)

    def add_row(self, engine: Any) -> None:
        batch, output = engine.state.batch, engine.state.output
        mask = None if output["result"]["vcdr"] is None else np.asarray(output["pred"]).T
        path = Path(batch.get("path", batch["file"]))  # a user's config may list the photos itself
        self.rows.append(self.outputs.write_mask(batch["file"], path, output["result"], mask))

    def write_rows(self) -> None:
        self.outputs.write_table(self.rows)
        del self.outputs
