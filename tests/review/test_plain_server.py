"""`cupdisc review` from a built wheel, without the [monai] extra. Run with `tox -e plain`."""

import json
import re
import subprocess
import sys
from urllib.request import ProxyHandler, Request, build_opener

import pytest

pytestmark = pytest.mark.plain

COMMAND = (sys.executable, "-u", "-m", "cupdisc")


def test_the_wheel_serves_the_editor_and_segments_at_a_click(tmp_path):
    subprocess.run([*COMMAND, "demo"], cwd=tmp_path, check=True)
    command = [*COMMAND, "review", "cupdisc-demo", "--no-browser"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as server:

        def fetch_bytes(path, body=None):
            request = Request(url + path, body and json.dumps(body).encode(), {"Content-Type": "application/json"})
            with build_opener(ProxyHandler({})).open(request, timeout=60) as response:
                return response.read()

        try:
            (url,) = re.findall(r"http://\S+", server.stdout.readline())
            assert b'id="editor"' in fetch_bytes("") and b"PhotoList" in fetch_bytes("static/main.js")
            assert len(json.loads(fetch_bytes("rows"))["rows"]) == 1
            assert fetch_bytes("photos/0/image").startswith(b"\xff\xd8")
            model_outlines = json.loads(fetch_bytes("photos/0"))["outlines"]
            x, y = model_outlines["cup"]["points"][0]
            outlines = json.loads(fetch_bytes("photos/0/segmentation", {"x": x, "y": y}))
            assert len(outlines["disc"]["runs"]) == pytest.approx(len(model_outlines["disc"]["runs"]), rel=0.1)
        finally:
            server.kill()
