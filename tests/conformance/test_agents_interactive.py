"""The real agents in a terminal, each under its shipped policy and with no option for its own sandbox."""

import contextlib
import json
import re
import shlex
import signal
import time

import pytest

from backend import BACKEND
from harness import CORDON, make_tree, temporary_path, wait_for
from projects import AGENTS, outside, repository
from scripted_model import Model
from signals import storm


def storm_of_sigchld():
    """While SIGWINCH keeps coming, Codex draws nothing, in a sandbox or not."""
    return storm([signal.SIGCHLD])


pytestmark = [pytest.mark.slow, pytest.mark.parametrize("weather", [contextlib.nullcontext, storm_of_sigchld])]

FIX = "sed -i s/41/42/ app.py && cat app.py"


@pytest.fixture
def project(unprivileged_runs, work, home):
    return repository(work, {"app.py": "answer = 41\n"})


class Terminal:
    """A tmux of dev's, outside the sandbox, that shows one `cordon run`."""

    def __init__(self, project, policy, model, command, **variables):
        self.project, self.socket = project, temporary_path(".socket")
        line = shlex.join([CORDON, "run", *BACKEND.run_options, "-p", policy, "--allow", model.entry, "--", *command])
        self.tmux("new-session", "-d", "-x", "150", "-y", "100", f"{line}; echo status $?; read line", **variables)

    def tmux(self, *arguments, **variables):
        return outside(shlex.join(["tmux", "-S", str(self.socket), *arguments]), self.project, **variables)

    def screen(self):
        return self.tmux("capture-pane", "-p")

    def shows(self, text):
        wait_for(lambda: text in self.screen() or time.sleep(0.2), repr(text), 40)

    def type(self, text):
        """An Enter that comes too soon is taken for part of a paste."""
        self.tmux("send-keys", "-l", text)
        self.shows(text)
        time.sleep(1)
        self.tmux("send-keys", "Enter")

    def fixes_the_project(self, model, farewell, locked=None):
        """`locked` is a file that the agent tries to change, which the summary must then name."""
        wait_for(lambda: model.outputs, "the tool's output", 40)
        assert "answer = 42" in model.outputs[0] and (self.project / "app.py").read_text() == "answer = 42\n"
        self.shows(" done")
        self.type(farewell)
        self.shows("status ")
        refused = re.findall(r"^  \S.*", self.screen().partition("cordon:")[2], re.M)
        assert "status 0" in self.screen() and [line for line in refused if not locked or locked not in line] == []

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        print(self.screen().rstrip())
        self.tmux("kill-server")


def test_codex(project, home, weather):
    with Model(("exec_command", dict(cmd=FIX, yield_time_ms=30000))) as model, weather():
        (make_tree(home, ".codex/config.toml", ".codex/sessions/") / ".codex/config.toml").write_text(f"""
            model = "mock"
            model_provider = "mock"
            check_for_update_on_startup = false
            features.plugins = false
            analytics.enabled = false
            projects."{project}".trust_level = "trusted"
            [model_providers.mock]
            name = "mock"
            base_url = "{model.url}/v1"
            wire_api = "responses"
            """)
        with Terminal(project, "codex", model, ["codex"], PATH=f"{AGENTS}/.bin:/usr/bin") as terminal:
            terminal.shows("mock")
            terminal.type("mend it")
            terminal.fixes_the_project(model, "/quit", locked=".codex/config.toml")


def test_claude_code(project, home, weather):
    (make_tree(home, ".claude/", ".local/share/", ".claude.json") / ".claude.json").write_text(json.dumps({
        "hasCompletedOnboarding": True, "projects": {str(project): {"hasTrustDialogAccepted": True}}}))
    with Model(("Bash", dict(command=FIX))) as model, weather(), Terminal(
            project, "claude-code", model,
            ["env", "ANTHROPIC_AUTH_TOKEN=x", f"{AGENTS}/@anthropic-ai/claude-code-linux-x64/claude",
             "--permission-mode", "default"],
            ANTHROPIC_BASE_URL=model.url, CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1) as terminal:
        terminal.shows("for shortcuts")
        terminal.type("mend it")
        terminal.shows("Do you want to")
        time.sleep(1)
        terminal.tmux("send-keys", "Enter")
        terminal.fixes_the_project(model, "/exit")


def test_gemini_cli(project, home, weather):
    (make_tree(home, ".gemini/settings.json") / ".gemini/settings.json").write_text(json.dumps({
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "privacy": {"usageStatisticsEnabled": False}}))
    with Model(("run_shell_command", dict(command=FIX))) as model, weather(), Terminal(
            project, "gemini-cli", model,
            ["env", "GEMINI_API_KEY=x", f"{AGENTS}/.bin/gemini", "--skip-trust", "-m", "gemini-2.5-flash"],
            GOOGLE_GEMINI_BASE_URL=model.url) as terminal:
        terminal.shows("Type your message")
        terminal.type("mend it")
        terminal.shows("Allow once")
        time.sleep(1)
        terminal.tmux("send-keys", "Enter")
        terminal.fixes_the_project(model, "/quit")
