"""`cordon mcp` on the wire. test_sdk.py has the tests with the official client."""

import json

import pytest

from harness import wait_for
from lasting import wait_until_all_have_gone


def call(number, tool, **arguments):
    return json.dumps({"jsonrpc": "2.0", "id": number, "method": "tools/call",
                       "params": {"name": tool, "arguments": arguments}})


def test_each_line_is_answered_whatever_it_holds(owner, work):
    lines = ["not json", "", '{"id": 1}', '{"id": 2, "method": "absent"}', '{"method": "notifications/initialized"}',
             '{"id": 3, "method": "initialize", "params": {"protocolVersion": "1999"}}', call(4, "absent"),
             call(5, "read_file"), call(6, "read_file", path="a\0b"), call(7, "read_file", path="a", lines="2"),
             call(8, "list_files", depth=1), call(9, "write_file", path="nul", content="a\0b"),
             call("ten", "run_command", command=r"printf '\0\xff\e[2J\n{\"id\": 11}'")]
    result = owner("mcp", *owner.options(), input="\n".join(lines), cwd=work)
    answers = {each["id"]: each for each in map(json.loads, result.stdout.splitlines())}
    assert result.returncode == 0 and len(answers) == 11 and "\x1b" not in result.stdout
    assert [answers[each]["error"]["code"] for each in (None, 1, 2, 4)] == [-32700, -32600, -32601, -32602]
    assert answers[3]["result"]["protocolVersion"] == "2025-11-25"
    assert [answers[each]["result"]["content"][0]["text"] for each in (5, 6, 7, 8, 9, "ten")] == [
        "path is required", "path must not hold a NUL", "lines must be a whole number, 1 or more",
        "list_files has no parameter 'depth'", "written", '\ufffd\ufffd\x1b[2J\n{\"id\": 11}\n[exit status 0]']
    assert (work / "nul").read_bytes() == b"a\0b" and not owner.status()


@pytest.mark.long
def test_the_sandbox_ends_if_the_server_is_killed(dev, work):
    server = dev.popen("mcp", *dev.options(), cwd=work)
    print(call(1, "run_command", command="touch started; sleep 1000"), file=server.stdin, flush=True)
    wait_for((work / "started").exists, "the command")
    server.kill()
    server.wait()
    wait_until_all_have_gone()
