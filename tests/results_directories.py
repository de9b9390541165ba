"""Read a results directory, to compare it with another, and enlarge one."""

from pathlib import Path

from cupdisc.batch.open_directory import open_directory
from cupdisc.results.run_record import read_run_record


def read_results(directory, excluded_names=()):
    """Return {relative POSIX path: bytes} of files under `directory`, without the databases and `excluded_names`."""
    paths = (path.relative_to(directory) for path in Path(directory).rglob("*") if path.is_file())
    return {
        path.as_posix(): Path(directory, path).read_bytes()
        for path in paths
        if path.parts[0] not in (".cupdisc", "decisions.sqlite", *excluded_names)
    }


def expand_results(directory, row_count):
    """Pad a results directory to `row_count` rows with copies of its rows, named padding/N.jpg, that have no photos."""
    directory = Path(directory)
    input_directory = Path(read_run_record(directory)["input_folder"])
    with open_directory(directory, input_directory) as opened:
        journal = opened.journal
        names = [row["file"] for page in journal.iter_row_pages() for row in page]
        records = [journal.get_listed_job(name).previous_record for name in names]
        padding = {f"padding/{index:06}.jpg": records[index % len(records)] for index in range(row_count - len(names))}
        journal.register_files((input_directory / name for name in [*names, *padding]), lambda job: True)
        journal.store_records(
            record._replace(name=name, row=record.row | {"content_hash": f"{index:064x}"})
            for index, (name, record) in enumerate(padding.items())
        )
        journal.list_inputs_in_table()
        opened.write_reports()
