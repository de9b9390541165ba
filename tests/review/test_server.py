"""The review server and its command, over HTTP."""

import io
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from importlib.resources import files
from urllib.parse import urljoin, urlsplit

import numpy as np
import pytest
import requests
from fakes import FakePipeline
from photo_files import PATIENT_NAME, SAVERS
from PIL import Image

import cupdisc
from cupdisc.__main__ import main
from cupdisc.photos.reading import read_photo
from cupdisc.results.table import read_table
from cupdisc.review.access import MAX_BODY_BYTES


class Client(requests.Session):
    """Sends requests relative to the page's `url`, after listing the rows as the page does."""

    def __init__(self, url):
        super().__init__()
        self.url, self.trust_env = url, False
        self.listing = self.get("rows").json()

    def request(self, method, url, **options):
        return super().request(method, urljoin(self.url, url), timeout=60, **options)

    def post_decision(self, photo_id, action, **fields):
        version = fields.pop("version", None) or self.get(f"photos/{photo_id}").json()["version"]
        return self.post(f"photos/{photo_id}/decisions", json={"action": action, "version": version, **fields})


def read_statuses(directory):
    return [row["status"] for row in read_table(directory / "measurements.csv")]


@pytest.fixture
def directory(save_photo, run_segment):
    save_photo("a.jpg")
    save_photo("b.jpg", cup=30)
    return run_segment()


@pytest.fixture
def client(directory, start_server):
    with Client(start_server(directory).url) as client:
        yield client


def test_a_request_needs_the_token_and_the_pages_host_and_origin(client, directory):
    address = urlsplit(client.url)
    assert address.hostname == "127.0.0.1"
    for path in ["/", "/rows", "/photos/0/image", f"/{'0' * 32}/rows", f"{address.path[:-2]}/rows", "/é/rows"]:
        assert client.get(path).status_code == 403, path
    decision = {"action": "accept", "version": client.get("photos/0").json()["version"]}
    for headers in [
        {"Host": "example.invalid"},
        {"Host": f"127.0.0.1.example.invalid:{address.port}"},
        {"Origin": "http://example.invalid"},
        {"Origin": f"http://127.0.0.1:{address.port + 1}"},
        {"Origin": "null"},
    ]:
        assert client.post("photos/0/decisions", json=decision, headers=headers).status_code == 403, headers
    assert read_statuses(directory) == ["ok", "ok"]
    assert client.post("photos/0/decisions", json=decision, headers={"Origin": f"http://{address.netloc}"}).ok
    assert read_statuses(directory) == ["accepted", "ok"]


def test_each_run_has_its_own_token_and_a_launch_address_that_works_once(directory, start_server):
    server, other_server = start_server(directory), start_server(directory)
    assert urlsplit(server.url).path != urlsplit(other_server.url).path
    with Client(server.url) as client:
        assert client.get(server.launch_url).url == server.url
        assert client.get(server.launch_url).status_code == 403


def test_only_the_photos_of_the_results_are_served(client, directory, tmp_path):
    assert client.get("photos/1/overlay").content == (directory / "overlays/b.jpg.jpg").read_bytes()
    for path in ["photos/2/image", "photos/-1/image", "photos/2/overlay", "static/..%2Fapp.py", "run.json"]:
        assert client.get(path).status_code == 404, path
    (tmp_path / "private.txt").write_text("private", encoding="utf-8")
    (directory / "overlays/b.jpg.jpg").unlink()
    (directory / "overlays/b.jpg.jpg").symlink_to(tmp_path / "private.txt")
    assert client.get("photos/1/overlay").status_code == 404


@pytest.mark.parametrize("name", ["rotated6.jpg", "rgb.dcm", "16.tif"])
def test_the_image_has_the_measured_pixels_and_no_header(name, save_photo, run_segment, start_server):
    path = save_photo(name, save=SAVERS[name])
    with Client(start_server(run_segment()).url) as client:
        response = client.get("photos/0/image")
    image = Image.open(io.BytesIO(response.content))
    assert np.abs(np.asarray(image, int) - read_photo(path).to_array()).mean() < 1
    assert not image.getexif() and PATIENT_NAME.encode() not in response.content
    assert response.headers["Cache-Control"] == "no-store"


def test_an_outline_that_is_saved_unchanged_is_the_models_mask(client, directory):
    mask_path = directory / "masks/a.jpg.png"
    expected_mask, outlines = np.array(Image.open(mask_path)), client.get("photos/0").json()["outlines"]
    assert client.post_decision(0, "correct", disc=outlines["disc"]["runs"], cup=outlines["cup"]["runs"]).ok
    assert np.array_equal(Image.open(mask_path), expected_mask)


def test_a_click_on_a_sideways_photo_reports_its_orientation(save_photo, run_segment, start_server):
    retina = Image.open(str(files("cupdisc.commands") / "retina.jpg"))
    x, y = cupdisc.segment(retina).disc_box.centre
    retina.transpose(Image.Transpose.TRANSPOSE).save(save_photo("a.jpg"))
    with Client(start_server(run_segment()).url) as client:
        outlines = client.post("photos/0/segmentation", json={"x": y, "y": x}).json()
    assert outlines["isSideways"]
    assert np.mean(outlines["disc"]["points"], 0) == pytest.approx((y, x), abs=15)


def test_a_bad_decision_is_refused_with_its_cause(client, directory):
    for action, fields, expected_message in [
        ("correct", {"disc": [[0, 0, 401]]}, "not inside the photo"),
        ("correct", {"disc": [[0, 0, 9]]}, "no cup"),
        ("correct", {"disc": [[0, 0]]}, "body.disc.0"),
        ("exclude", {"reason": " "}, "needs a reason"),
        ("set_eye", {"eye": "both"}, "body.eye"),
        ("accept", {"note": "x" * 2001}, "the limit is 2000"),
        ("undo", {}, "no decision to undo"),
    ]:
        assert expected_message in client.post_decision(0, action, **fields).json()["message"]
    assert "outside the photo" in client.post("photos/0/segmentation", json={"x": 401, "y": 0}).json()["message"]
    oversized_headers = {"Content-Length": str(MAX_BODY_BYTES + 1)}
    assert client.get("rows", headers=oversized_headers).status_code == 413
    assert read_statuses(directory) == ["ok", "ok"]


def test_a_concurrent_segment_blocks_saving_and_its_results_then_appear(client, directory, save_photo, run_segment):
    version, responses = client.get("photos/0").json()["version"], []

    class DecidingPipeline(FakePipeline):
        def batch(self, photos, mm_per_pixel=None):
            responses.append(client.post_decision(0, "accept", version=version))
            return super().batch(photos, mm_per_pixel)

    save_photo("c.jpg").with_name("b.jpg").unlink()
    run_segment(DecidingPipeline)
    assert "is writing to the results" in responses[0].json()["message"]
    assert read_statuses(directory) == ["ok", "ok"]
    assert client.post_decision(0, "accept", version=version).ok
    assert read_statuses(directory) == ["accepted", "ok"]
    assert client.get("changes?sequence=0").json()["generation"] != client.listing["generation"]
    assert client.get("photos/1/image").json()["message"] == "b.jpg is no longer in the results"


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have only Unicode file names")
def test_a_name_that_is_not_utf_8_can_be_decided(save_photo, run_segment, start_server):
    save_photo(os.fsdecode(b"\xe9.jpg"))
    directory = run_segment()
    with Client(start_server(directory).url) as client:
        assert client.get("photos/0/image").ok and client.post_decision(0, "accept").ok
    assert read_statuses(directory) == ["accepted"]


def test_moved_photos_are_reported_and_found_with_the_option(directory, tmp_path, start_server, capsys):
    shutil.move(tmp_path / "photos", tmp_path / "moved")
    assert main(["review", str(directory), "--no-browser"]) == 1
    assert "if the photos have moved, give --photos DIR" in capsys.readouterr().err
    (tmp_path / "moved/b.jpg").unlink()
    with Client(start_server(directory, tmp_path / "moved").url) as client:
        assert client.get("photos/0/image").ok
        assert "--photos" in client.get("photos/1/image").json()["message"]


def test_another_directory_or_a_used_port_is_an_error(directory, tmp_path, capsys):
    assert main(["review", str(tmp_path / "photos")]) == 1
    assert "is not a results directory" in capsys.readouterr().err
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        assert main(["review", str(directory), "--port", str(port)]) == 1
    assert f"cannot listen on --port {port}" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize(("signal_name", "expected_status"), [("SIGINT", 0), ("SIGKILL", -9)])
def test_the_command_opens_the_browser_and_a_signal_loses_nothing(signal_name, expected_status, directory):
    command = [sys.executable, "-u", "-m", "cupdisc", "review", directory]
    environment = os.environ | {"BROWSER": "echo"}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            output = "".join(process.stdout.readline() for _ in range(3))
            url, launch_url = re.findall(r"http://\S+", output)
            with Client(url) as client:
                assert client.get(launch_url).url == url != launch_url
                assert client.post_decision(1, "exclude", reason="blurred").ok
            process.send_signal(getattr(signal, signal_name))
            assert process.wait(60) == expected_status
        finally:
            process.kill()
    assert read_statuses(directory) == ["ok", "excluded"]
