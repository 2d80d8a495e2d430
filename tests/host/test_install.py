"""`make install` and `make uninstall`, in a DESTDIR."""

import os

import pytest
from product import TOP, output


def make(target, root, *settings):
    output("make", "-s", "-o", "all", target, f"DESTDIR={root}", *settings, cwd=TOP, env={"PATH": os.environ["PATH"]})


def files(root):
    return {str(path.relative_to(root)) for path in root.rglob("*") if not path.is_dir()}


@pytest.mark.parametrize("prefix, settings", [("usr/local", []), ("opt/tools", ["PREFIX=/opt/tools"])])
def test_uninstall_undoes_install(tmp_path, prefix, settings):
    root = tmp_path / "a root"
    make("install", root, *settings)
    assert files(root) >= {"etc/logrotate.d/cordon", *(f"{prefix}/{name}" for name in (
        "bin/cordon", "lib/systemd/system/cordon.service", "lib/systemd/system/agents.slice",
        "lib/sysusers.d/cordon.conf", "share/cordon/schema.json", "share/cordon/examples/agents.yaml",
        "share/man/man1/cordon.1", "share/man/man5/cordon.policy.5",
        "share/bash-completion/completions/cordon", "share/zsh/site-functions/_cordon"))}
    assert list((root / "etc/cordon/policies.d").iterdir()) == []
    assert output(root / prefix / "bin/cordon", "--help")
    assert f"ExecStart=/{prefix}/bin/cordon " in (root / prefix / "lib/systemd/system/cordon.service").read_text()
    assert f"/{prefix}/share/cordon/schema.json" in (root / prefix / "share/man/man5/cordon.policy.5").read_text()

    make("uninstall", root, *settings)
    assert files(root) == set()
    # Folders such as bin are shared with other programs.
    assert list(root.rglob("cordon*")) == []


def test_the_administrators_policies_stay(tmp_path):
    make("install", tmp_path)
    (tmp_path / "etc/cordon/policies.d/mine.yaml").touch()
    make("install", tmp_path)
    make("uninstall", tmp_path)
    assert files(tmp_path) == {"etc/cordon/policies.d/mine.yaml"}
