"""File names in a results directory, which photo discovery also needs in order to skip them."""

TABLE_FILENAME = "measurements.csv"
SKIPPED_FILENAME = "skipped.csv"
RUN_FILENAME = "run.json"
REVIEW_FILENAME = "review.html"
DECISIONS_FILENAME = "decisions.sqlite"
MASKS_DIRECTORY = "masks"
OVERLAYS_DIRECTORY = "overlays"
ARCHIVE_DIRECTORY = "previous_results"
STATE_DIRECTORY = ".cupdisc"
JOURNAL_FILENAME = "journal.sqlite"  # inside STATE_DIRECTORY
RESERVED_NAMES = (
    TABLE_FILENAME,
    SKIPPED_FILENAME,
    RUN_FILENAME,
    REVIEW_FILENAME,
    DECISIONS_FILENAME,
    MASKS_DIRECTORY,
    OVERLAYS_DIRECTORY,
    ARCHIVE_DIRECTORY,
    STATE_DIRECTORY,
)

FORMAT_VERSION = 2  # adds the decisions; version 1 is still read
