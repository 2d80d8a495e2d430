"""The options that cordon adds for programs whose own sandbox cannot run inside. Slow tests run the real ones."""

import pytest

from harness import execute, make_tree, run_command


@pytest.mark.parametrize("command, output", [
    ("codex exec", "--config=sandbox_mode=danger-full-access exec"),
    ("bin/chromium page", "--no-sandbox page"),
    ("env chromium page", "--no-sandbox page"),
    ("other page", "page"),
    ("which google-chrome", "")])
def test_only_those_programs_get_an_option(work, command, output):
    for name in "codex", "chromium", "other":
        program = make_tree(work, f"bin/{name}") / "bin" / name
        program.write_text('#!/bin/sh\necho "$@"\n')
        program.chmod(0o755)
    result = execute(*run_command(), *command.split(), cwd=work, env={"PATH": f"{work}/bin:/usr/bin"})
    assert (result.stdout.strip(), result.stderr) == (output, "")


def test_path_is_left_alone_without_them(work):
    assert execute(*run_command(), "printenv", "PATH", cwd=work, env={"PATH": "/usr/bin"}).stdout == "/usr/bin\n"
