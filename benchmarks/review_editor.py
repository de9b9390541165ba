"""How long do the next photo and a save take in `cupdisc review`, in a large results directory?

    python benchmarks/review_editor.py [--rows 100000] [--photos 16] [--browser chromium]

The directory has a few 12-megapixel photos, and is padded with rows that have none. Each time runs from the key press
to the frame after the result. A save alone ends at the server's answer. Some coincide with a rewrite of the table.
"""

from __future__ import annotations

import argparse
import re
import statistics
import subprocess
import sys
import tempfile
import time
from importlib.resources import files
from pathlib import Path

import helpers  # noqa: F401  (puts tests/ on the path)
import numpy as np
from browsers import EXECUTABLES, EditorPage, start_driver
from PIL import Image
from results_directories import expand_results
from selenium.webdriver import Keys

PHOTO_SIZE = (4000, 3000)
INSPECTION_TIME_S = 1.0  # for which a quick user looks at each photo
ROW_COUNT = 100_000
CUPDISC_COMMAND = (sys.executable, "-u", "-m", "cupdisc")

START_TIMER = """
window.duration = new Promise(resolve => addEventListener("keydown", ({timeStamp}) => {
  const position = document.getElementById("position"), editor = document.getElementById("editor");
  performance.clearResourceTimings();
  window.keyTime = timeStamp;
  const previousPosition = position.textContent;
  const checkFrame = () => position.textContent !== previousPosition && editor.ariaBusy === "false"
    ? setTimeout(() => resolve(performance.now() - timeStamp))
    : requestAnimationFrame(checkFrame);
  requestAnimationFrame(checkFrame);
}, {once: true, capture: true}));"""
FIRST_RESPONSE_TIME = (
    'performance.getEntriesByType("resource").find(entry => entry.startTime >= keyTime).responseEnd - keyTime'
)


def write_photos(directory: Path, photo_count: int) -> None:
    """Write enlarged copies of the demo's photo, with sensor noise so that they decode as slowly as real ones."""
    directory.mkdir()
    width, height = PHOTO_SIZE
    retina = Image.open(str(files("cupdisc.commands") / "retina.jpg")).resize((height, height))
    pixels = np.zeros((height, width, 3), np.uint8)
    noise = np.random.default_rng(0).integers(0, 8, (height, height, 3), np.uint8)
    pixels[:, :height] = np.minimum(retina, 248) + noise
    for index in range(photo_count):
        Image.fromarray(np.roll(pixels, 400 + 8 * index, 1)).save(directory / f"{index:03}.jpg", quality=92)


def time_key_press(page: EditorPage, key: str) -> float:
    """Return the milliseconds from pressing `key` until the editor shows another photo."""
    time.sleep(INSPECTION_TIME_S)
    page.driver.execute_script(START_TIMER)
    page.press_keys(key)
    return page.evaluate("window.duration")


def time_actions(page: EditorPage, url: str, photo_count: int) -> dict[str, list[float]]:
    """Return the milliseconds that each action took, on each photo."""
    start_time = time.perf_counter()
    page.open_editor(url)
    durations = {"Opening the list and its first photo": [1000 * (time.perf_counter() - start_time)]}
    durations["Next photo"] = [time_key_press(page, Keys.RIGHT) for _ in range(photo_count - 1)]
    durations |= {"Save": [], "Save and next photo": []}
    page.open_editor(url)
    for _ in range(photo_count - 1):
        page.press_keys("ss")
        durations["Save and next photo"].append(time_key_press(page, Keys.ENTER))
        durations["Save"].append(page.evaluate(FIRST_RESPONSE_TIME))
        assert "is corrected" in page.get_text("#message"), page.get_text("#message")
    return durations


def measure_editor(
    directory: Path, photo_count: int, row_count: int = ROW_COUNT, browser: str = "chromium"
) -> dict[str, list[float]]:
    """Write photos/ and results/ under `directory`, and return `time_actions` of their editor."""
    photo_directory, results_directory = directory / "photos", directory / "results"
    write_photos(photo_directory, photo_count)
    command = [*CUPDISC_COMMAND, "segment", photo_directory, "--out", results_directory]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    expand_results(results_directory, row_count)
    command = [*CUPDISC_COMMAND, "review", results_directory, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            (url,) = re.findall(r"http://\S+", server.stdout.readline())
            with start_driver(browser, str(directory)) as driver:
                return time_actions(EditorPage(driver), url, photo_count)
        finally:
            server.terminate()
            server.communicate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=ROW_COUNT)
    parser.add_argument("--photos", type=int, default=16)
    parser.add_argument("--browser", choices=EXECUTABLES, default="chromium")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        durations = measure_editor(Path(directory), arguments.photos, arguments.rows, arguments.browser)
    for name, values in durations.items():
        print(f"{name}: median {statistics.median(values):.0f} ms, maximum {max(values):.0f} ms")


if __name__ == "__main__":
    main()
