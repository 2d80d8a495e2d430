"""The manual's examples and its table of routes, against the product."""

import re

import without_hooks
from harness import cordon, plant


def test_every_example_policy_is_valid(work):
    examples = [example for page in without_hooks.DOCS.glob("*.md")
                for example in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.S)]
    assert examples
    for example in examples:
        (plant(work) / "example.yaml").write_text(example)
        result = cordon("check", "example.yaml", cwd=work)
        # An example may show one section alone, and so deny no credential.
        assert (result.returncode, re.sub(".*: warning: reading is open.*\n", "", result.stderr)) == (0, "")


def test_every_hook_has_a_route_and_a_test():
    assert cordon("doctor").returncode == 0
    routes = without_hooks.documented()
    assert set(without_hooks.attached()) - set(routes) == set()
    for test in re.findall(r"`(test_\w+)`", (without_hooks.DOCS / "security.md").read_text()):
        assert without_hooks.file_with(test)
