"""Unpacks the large programs that only the slow tests run into build/guest/work."""

import image

PACKAGES = ["cargo-web", "chromium-headless-shell", "podman", "crun", "iptables"]


def fetch():
    image.unpack(image.packages_to_install(PACKAGES), image.CACHE / "work")


if __name__ == "__main__":
    image.with_fresh_lists(fetch)
