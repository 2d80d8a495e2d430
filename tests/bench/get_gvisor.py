"""get_gvisor.py DIRECTORY: unpacks Debian 13's runsc there. Debian 12's cannot list a directory."""

import pathlib
import sys

sys.path.insert(0, str(pathlib.Path(__file__).resolve().parent.parent / "vm"))

import image  # noqa: E402

with image.debian_suite("trixie") as options:
    image.unpack(["runsc"], pathlib.Path(sys.argv[1]), options)
