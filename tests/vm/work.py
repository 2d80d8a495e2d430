"""Unpacks the large programs that only the slow tests run into build/guest/work."""

import re

import image

PACKAGES = ["cargo-web", "chromium-headless-shell"]


def fetch():
    plan = image.output("apt-get", "install", "--simulate", "--no-install-recommends", *PACKAGES)
    image.unpack(re.findall(r"^Inst (\S+)", plan, re.M), image.CACHE / "work")


if __name__ == "__main__":
    image.with_fresh_lists(fetch)
