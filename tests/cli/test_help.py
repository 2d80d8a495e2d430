"""Each command's --help, and what all commands have in common."""

import re
import shlex
import subprocess

import pytest
from product import COMMANDS, CORDON, OPTIONS, TOP, long_options, output, takes

VERSION = (TOP / "VERSION").read_text().strip()


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_a_usage_line_and_an_example_with_real_options(command):
    text = output(CORDON, command, "--help")
    assert text.startswith(f"Usage: cordon {command}")
    assert text == output(CORDON, command, "-h") == output(CORDON, "help", command)
    words = shlex.split(re.search(r"^Example: (.*)\n\Z", text, re.M)[1])
    assert words[words.index("cordon") + 1] == command
    own = " ".join(words[:words.index("--")] if "--" in words else words)
    assert all(option in OPTIONS[command] and takes(command, option) for option in long_options(own))


def test_the_programs_own_help_has_an_example():
    assert "\nExample: cordon run " in output(CORDON, "--help")


def test_the_version_is_printed():
    assert output(CORDON, "--version") == f"cordon {VERSION}\n"


def test_the_version_has_news_and_is_an_upgrade_from_those_that_were_dates():
    assert (TOP / "NEWS").read_text().startswith(f"cordon {VERSION}\n")
    assert subprocess.call(["dpkg", "--compare-versions", VERSION, "gt", "0~99991231.235959"]) == 0


@pytest.mark.parametrize("version, stamped", [("", VERSION), ("1.2~rc1", "1.2~rc1"), ("v1", None), ('1"', None)])
def test_the_version_is_one_that_a_package_can_have(version, stamped):
    result = subprocess.run(TOP / "scripts/stamp-version.sh", capture_output=True, text=True, env={"VERSION": version})
    if stamped:
        assert result.returncode == 0 and f'"{stamped}"' in result.stdout
    else:
        assert (result.returncode, result.stdout) == (1, "") and "must start with a digit" in result.stderr


def test_output_that_is_cut_short_is_a_failure():
    with open("/dev/full", "w") as full:
        result = subprocess.run([CORDON, "check", "credentials"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 1 and "cannot write to the standard output" in result.stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_help_fits_a_terminal(command):
    *lines, _example = output(CORDON, command, "--help").splitlines()
    assert [line for line in lines if len(line) > 80] == []


@pytest.mark.parametrize("words, status, message", [
    ("run", 125, "nothing to run"), ("run --write", 125, "--write needs a value"),
    ("run --e x true", 125, "unknown option '--e'"), ("learn -q true", 125, "name the file to write"),
    ("check", 2, "name a policy"), ("tighten default", 2, "at least one log"), ("import x y", 2, "name a format"),
    ("explain read / --mode audit", 2, "after any options"), ("explain --time 1s read /", 2, "unknown option '--time'"),
    ("status --json --prometheus", 2, "--json or --prometheus"), ("log a b --bad", 2, "unknown option '--bad'"),
    ("log a -f", 2, "-f follows the journal"), ("stop a b", 2, "stop takes one argument"),
    ("grant a", 2, "say what to allow"), ("why a", 2, "and no arguments"), ("rnu", 2, "try `cordon run`"),
])
def test_bad_usage_is_named(words, status, message):
    result = subprocess.run([CORDON, *words.split()], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (status, "") and message in result.stderr


def test_an_option_may_be_abbreviated():
    assert output(CORDON, "explain", "--wr=/n/a", "write", "/n/a").startswith("allow\n--write: ")


def test_the_options_of_run_end_at_the_first_other_word():
    result = subprocess.run([CORDON, "run", "-p", "absent", "true", "--help"], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (125, "") and "no policy is called 'absent'" in result.stderr
