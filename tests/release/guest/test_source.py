"""From a git URL to the main job and back, with the commands of docs/install.md."""

from harness import HOME, as_user, sh
from server import assert_installed_with_no_policy, assert_nothing_is_left, assert_the_main_job, succeed


def as_dev(script):
    return succeed(script, cwd=HOME, **as_user("dev"))


def test_a_clone_builds_and_installs():
    sh("cp -r /src/cordon.git /work; chown -R dev: /work/cordon.git")
    # The optimizer would take most of an emulated guest's time.
    as_dev("git clone file:///work/cordon.git && cd cordon && make CFLAGS=-O0 && sudo make install")
    as_dev("sudo systemd-sysusers && sudo systemctl enable --now cordon")
    assert_installed_with_no_policy()


def test_the_main_job_needs_no_clone():
    as_dev("mv cordon elsewhere")
    assert_the_main_job("/usr/local")


def test_uninstalling_leaves_nothing(before):
    as_dev("""sudo systemctl stop agents.slice && sudo systemctl disable --now cordon &&
              sudo cordon unload && sudo make -C elsewhere uninstall""")
    assert_nothing_is_left(before)
    assert sh("find /usr/local/{bin,lib/sys*,share} /etc/systemd /etc/logrotate.d -name '*cordon*'") == ""
