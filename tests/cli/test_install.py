"""`make install` and `make uninstall`, in a DESTDIR."""

import os
import re
import subprocess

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
        "bin/cordon", "libexec/cordon/cordon-proxy", "libexec/cordon/cordon-gate", "libexec/cordon/cordon-bpf.so",
        "libexec/cordon/cordon-spawner",
        "libexec/cordon/cordon-shim",
        "libexec/cordon/cordon-init",
        "lib/systemd/system/cordon.service", "lib/systemd/system/agents.slice",
        "lib/sysusers.d/cordon.conf", "share/cordon/schema.json", "share/cordon/examples/agents.yaml",
        "share/man/man1/cordon.1", "share/man/man5/cordon.policy.5",
        "share/bash-completion/completions/cordon", "share/zsh/site-functions/_cordon"))}
    assert list((root / "etc/cordon/policies.d").iterdir()) == []
    assert output(root / prefix / "bin/cordon", "--help")
    assert (root / prefix / "libexec/cordon/cordon-proxy").stat().st_mode & 0o7777 == 0o711
    assert f"ExecStart=/{prefix}/bin/cordon " in (root / prefix / "lib/systemd/system/cordon.service").read_text()
    assert f"/{prefix}/share/cordon/schema.json" in (root / prefix / "share/man/man5/cordon.policy.5").read_text()

    make("uninstall", root, *settings)
    assert files(root) == set()
    # Folders such as bin are shared with other programs.
    assert list(root.rglob("cordon*")) == []


def test_the_administrators_changes_stay(tmp_path):
    policies, rotation = tmp_path / "etc/cordon/policies.d", tmp_path / "etc/logrotate.d/cordon"
    make("install", tmp_path)
    (policies / "mine.yaml").touch()
    policies.chmod(0o700)
    rotation.write_text("mine")
    make("install", tmp_path)
    make("uninstall", tmp_path)
    assert files(tmp_path) == {"etc/cordon/policies.d/mine.yaml", "etc/logrotate.d/cordon"}
    assert (policies.stat().st_mode & 0o777, rotation.read_text()) == (0o700, "mine")


def test_uninstall_leaves_what_another_installation_shares(tmp_path):
    make("install", tmp_path, "PREFIX=/usr")
    before = files(tmp_path)
    make("install", tmp_path)
    make("uninstall", tmp_path)
    assert files(tmp_path) == before and (tmp_path / "etc/cordon/policies.d").is_dir()


@pytest.mark.parametrize("prefix", ["local", "~/.local", "/opt/my tools", "/opt/a&b", "/opt/%h"])
def test_a_prefix_that_would_break_the_unit(tmp_path, prefix):
    result = subprocess.run(["make", "-s", "-o", "all", "install", f"DESTDIR={tmp_path}/", f"PREFIX={prefix}"],
                            cwd=TOP, text=True, capture_output=True)
    assert result.returncode and "PREFIX must be an absolute path" in result.stderr and files(tmp_path) == set()


def test_the_module_of_another_build_is_not_loaded(tmp_path):
    make("install", tmp_path)
    build = re.search(rb'cordon_build\[\] = "(.*)"', (TOP / "build/generated/version.c").read_bytes())[1]
    module = tmp_path / "usr/local/libexec/cordon/cordon-bpf.so"
    module.write_bytes(module.read_bytes().replace(build, b"x" * len(build)))
    result = subprocess.run([tmp_path / "usr/local/bin/cordon", "log"], text=True, capture_output=True)
    assert result.returncode and f"{module} is of another build" in result.stderr
