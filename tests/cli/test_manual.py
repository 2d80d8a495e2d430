"""The manual pages, against the program."""

import re
import subprocess

from product import COMMANDS, OPTIONS, SHIPPED, TOP, long_options, manual, parser_keys


def test_the_generated_page_and_completions_are_up_to_date():
    result = subprocess.run(["make", "-s", "-C", TOP, "check-generated"], capture_output=True, text=True)
    assert result.returncode == 0, f"run `make generated`\n{result.stdout}{result.stderr}"


def test_each_command_has_a_section_with_its_options():
    commands = manual("cordon.1").split("\nCOMMANDS\n")[1].split("\nEXIT STATUS\n")[0]
    opening, *sections = re.split(r"^   (?=\w)", commands, flags=re.M)
    described = {section.split()[0]: long_options(opening + section) for section in sections}
    assert "run" in COMMANDS
    assert described == OPTIONS


def test_each_key_and_shipped_policy_is_described():
    page, keys = manual("cordon.policy.5"), parser_keys()
    leaves = {key for key in keys if not any(other.startswith(key + ".") for other in keys)}
    tags = {tag for line in re.findall(r"^ {7}(\S.*)", page, re.M) for tag in re.findall(r"(?:^|, )([a-z._]+)", line)}
    assert leaves - tags == set()
    named = re.search(r"Shipped are (.*?)\.", page, re.S)[1]
    assert set(re.split(r",\s+|\s+and\s+", named)) == {policy.stem for policy in SHIPPED}
