"""Pack a bundle into a zip that `python -m monai.bundle download` installs.

Writes DIR/NAME_vVERSION.zip and the same file as DIR/NAME.zip, each with its SHA-256 checksum. The zip includes a
segmenter's localiser and any modules of your own that the configs name, but no training runs or results.
"""

from __future__ import annotations

import argparse
import logging
from pathlib import Path

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", metavar="BUNDLE", help="a shipped bundle's name, or a bundle's directory")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the directory to write to")
    parser.add_argument("--name", help="the bundle's name once installed (default: its directory's)")
    parser.add_argument("--version", metavar="X.Y.Z", help="its version (default: the one in its metadata.json)")
    parser.add_argument("--localiser", metavar="BUNDLE", help="a localiser's name or directory (default: the model's)")


def run_command(arguments: argparse.Namespace) -> None:
    from cupdisc.export.archive import pack_bundle

    for path in pack_bundle(arguments.bundle, arguments.out, arguments.name, arguments.version, arguments.localiser):
        logger.info("%s", path)
