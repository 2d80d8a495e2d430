"""Each command's --help, and what all commands have in common."""

import re
import shlex
import subprocess

import pytest
from product import COMMANDS, CORDON, OPTIONS, long_options, output, takes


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


def test_output_that_is_cut_short_is_a_failure():
    with open("/dev/full", "w") as full:
        result = subprocess.run([CORDON, "check", "credentials"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 1 and "cannot write to the standard output" in result.stderr
