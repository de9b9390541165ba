import threading
from contextlib import ExitStack

import pytest
from browsers import EditorPage, find_missing_executables, start_driver
from fakes import FakePipeline
from synthetic_masks import draw_mask, draw_photo

from cupdisc.__main__ import main
from cupdisc.batch.review_store import ReviewStore
from cupdisc.inference import pipeline
from cupdisc.review.server import ReviewServer


@pytest.fixture(scope="session")
def download_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="package")
def get_driver(download_directory):
    """Return a function that starts each browser once, since that costs more than most tests."""
    drivers = {}

    def start_once(browser_name):
        if missing := find_missing_executables(browser_name):
            pytest.skip(f"needs {' and '.join(missing)} on the PATH")
        if browser_name not in drivers:
            drivers[browser_name] = start_driver(browser_name, download_directory)
        return drivers[browser_name]

    yield start_once
    for driver in drivers.values():
        driver.quit()


@pytest.fixture
def page(request, get_driver):
    """A page in Chromium, or in the browser that indirect parametrisation names."""
    driver = get_driver(getattr(request, "param", "chromium"))
    yield EditorPage(driver)
    driver.get("about:blank")


@pytest.fixture
def save_photo(tmp_path):
    """Return a function that saves photos/`name`, a synthetic photo with a vCDR of cup / 60 and an hCDR of 0.6."""
    saved_paths = []

    def save_file(name, cup=24, save=lambda image, path: image.save(path, "JPEG", quality=95)):
        path = tmp_path / "photos" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        saved_paths.append(path)
        save(draw_photo(draw_mask((400, 300), (150, 130), (50, 60), (30, cup)), seed=len(saved_paths)), path)
        return path

    return save_file


@pytest.fixture
def run_segment(tmp_path, monkeypatch):
    """Return a function that segments photos/ with the fake pipeline, and returns the results directory."""

    def run_command(pipeline_class=FakePipeline):
        with monkeypatch.context() as patch:
            patch.setattr(pipeline, "Pipeline", pipeline_class)
            assert main(["segment", str(tmp_path / "photos"), "--out", str(tmp_path / "out")]) == 0
        return tmp_path / "out"

    return run_command


@pytest.fixture
def start_server():
    """Return a function that serves a results directory from a thread until the test ends, and returns the server."""
    with ExitStack() as resources:

        def start_thread(directory, photo_directory=None):
            server = ReviewServer(resources.enter_context(ReviewStore(directory, photo_directory)))
            thread = threading.Thread(target=server.serve_requests)
            thread.start()
            resources.callback(thread.join)
            resources.callback(setattr, server, "should_exit", True)
            return server

        yield start_thread
