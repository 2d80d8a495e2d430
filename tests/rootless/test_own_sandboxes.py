"""The options that cordon adds for programs whose own sandbox cannot run inside. Slow tests run the real ones."""

import pytest

from harness import execute, make_tree, run_command
from projects import AGENTS, repository, works
from scripted_model import Model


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


@pytest.mark.slow
@pytest.mark.parametrize("options, fixed", [("", True), ("-c model=other", True), ("-s read-only", False)])
def test_codex_exec(work, home, options, fixed):
    repository(work, {"app.py": "answer = 41\n"})
    with Model(("exec_command", dict(cmd="sed -i s/41/42/ app.py", yield_time_ms=30000))) as model:
        (make_tree(home, ".codex/config.toml", ".codex/sessions/") / ".codex/config.toml").write_text(f"""
            model = "mock"
            model_provider = "mock"
            sandbox_mode = "workspace-write"
            features.plugins = false
            analytics.enabled = false
            model_providers.mock = {{name = "mock", base_url = "{model.url}/v1", wire_api = "responses"}}
            """)
        works(f"codex exec {options} go </dev/null", work, "-p", "codex", "--allow", model.entry,
              *["-q"] * (not fixed), PATH=f"{AGENTS}/.bin:/usr/bin")
    assert model.outputs and ("42" in (work / "app.py").read_text()) == fixed
