"""The JSON Schema, against the parser."""

import json
import subprocess

import jsonschema
import pytest
import yaml
from pages import POLICY_EXAMPLES
from product import CORDON, SHIPPED, TOP, parser_keys

SCHEMA = json.loads((TOP / "policies/schema.json").read_text())

WRITTEN = {path.name: path.read_text() for path in [*SHIPPED, *(TOP / "packaging/examples").glob("*.yaml")]}
WRITTEN |= POLICY_EXAMPLES


def credential(**changes):
    fields = {"name": "a", "from": {"env": "A"}, "hosts": ["example.com"], "header": "X-Key: {secret}"} | changes
    return "credentials: " + json.dumps([{key: value for key, value in fields.items() if value is not ...}])


ATTACH = "attach: {cgroups: a.slice}\n"
GUARD = ATTACH + "default: allow\n"

GOOD = [
    "files:\nnetwork:\nenv:\nlimits:\ncredentials:\nattach:\ninclude:\nquiet:",
    "include: default", "name: 7", "files: {read: [], write: 2024, deny: }", "ephemeral: 'true'",
    "env: {set: {A: 1, B: true, C: ''}, drop: A*}",
    "limits: {time: 1h 30min, memory: 1.5 GiB, cpu: 50%, pids: '10'}",
    "limits: {io: 1.5 MB/s, iops: 10}", "limits: {io: 50M, iops: none}", "limits: {io: none, iops: '200'}",
    "limits: {time: none, memory: none, cpu: none, pids: none}", "limits: {memory: 75%, pids: 4194304}",
    "ssh: {sign: git, hosts: [a.example, 'a.example:2222']}", ATTACH + credential(**{"from": {"systemd": "key"}}),
    credential(graphql="mutation create*"), credential(header=..., aws={"service": "s3", "region": ["a", "b"]}),
    credential(refresh="30m", **{"from": {"command": "tool"}}), "network: {bypass: '*.corp', private: 10.0.0.0/8}",
    credential(), credential(hosts="example.com", env="A", requests="* /**"), credential(requests=[], env=None),
    credential(header=..., requests="GET /a/**", **{"from": ...}), "ask: {command: [a, 1], timeout: 1m}",
    credential(header=..., basic="me", git={"repos": "a/b", "push": None}),
    credential(**{"from": {"command": ["tool", "", 1]}}), credential(**{"from": {"file": "~/key", "command": []}}),
    ATTACH + "env: {drop: []}\nlimits: {}\ncredentials: []", GUARD + "network: {deny: 10.0.0.0/8, allow: []}",
    "attach: {cgroups: []}\nlimits: {pids: 1}",
]

BAD = [
    "unknown: 1", "mode: loud", "mode:", "mode: [audit]", "name: ''", "ephemeral: 1", "default: maybe",
    "include: [{a: b}]", "quiet: ['']", "files: [a]", "files: {wirte: a}", "files: {read: }",
    "files: {write: [~]}", "files: {write: [[a]]}", "files: {write: [{root}]}", "files: {deny: ''}",
    "network: {listen: all}", "network: {hosts: a}", "network: {upstream: [a]}",
    "env: {set: [A]}", "env: {set: {A: }}", "env: {set: {A=B: c}}", "env: {drop: [A=1]}", "env: {keep: A=1}",
    "env: {drop: $A}", "env: {keep: A B}", "env: {set: {$A: b}}",
    "limits: {time: 30}", "limits: {time: soon}", "limits: {memory: 4096}", "limits: {memory: 4X}", "limits: {cpu: 2}",
    "limits: {pids: 0}", "limits: {pids: 1.5}", "limits: {pids: 4194305}", "limits: {pids: many}", "limits: {disk: 1G}",
    "limits: {io: 5000000}", "limits: {io: 50M/min}", "limits: {io: 50%}", "limits: {iops: 9}", "limits: {iops: 1k}",
    "attach: [a.slice]", "attach: {units: a.slice}", "credentials: {name: a}", "credentials: [a]",
    *(credential(**{key: ...}) for key in ("name", "from", "hosts", "header")),
    *(credential(**{"from": source}) for source in
      ({}, "A", {"env": "A", "file": "/a"}, {"env": "$A"}, {"file": "/a*"}, {"command": []}, {"vault": "a"})),
    credential(header=..., **{"from": ...}), credential(header=..., requests="GET /"),
    credential(requests="GET /", **{"from": ...}), "ask: {timeout: soon}", ATTACH + "ask: {command: a}",
    credential(name="a b"), credential(basic="me"), credential(header="X-Key: 1"), credential(hosts=[]),
    credential(header=..., basic="me:secret"), credential(env=["A-B"]), credential(secret="a"),
    credential(requests=None), credential(requests=["get /"]), credential(requests="GET /a?b"),
    credential(graphql="createIssue"), credential(graphql=[]), credential(header=..., aws={"region": "a"}),
    credential(aws={"service": "s3"}), credential(refresh="soon"), credential(optional="maybe"), "ssh: {keys: a}",
    ATTACH + "ssh: {sign: git}", GUARD + credential(**{"from": {"systemd": "key"}}), credential(oauth={"url": "a"}),
    credential(git=None), credential(git={"push": "a"}), credential(git={"repos": []}),
    *(ATTACH + rest for rest in
      ("env: {set: {A: b}}", "limits: {pids: 1}", "ephemeral: false", credential())),
    *(GUARD + rest for rest in
      ("files: {write: /a}", "files: {scratch: /tmp}", "network: {allow: a.example}", "network: {listen: any}")),
    "attach: {cgroups: a.slice, exempt_users: dev}",
]


@pytest.fixture
def verdicts(tmp_path):
    """Whether the schema takes a text, and whether `cordon check` does."""
    def judge(text):
        (tmp_path / "policy.yaml").write_text(text)
        # With no PATH to speak of, it has no package manager to ask for registries.
        result = subprocess.run([CORDON, "check", "policy.yaml"], cwd=tmp_path, env={"PATH": tmp_path})
        assert result.returncode in (0, 1)
        return jsonschema.Draft7Validator(SCHEMA).is_valid(yaml.safe_load(text)), result.returncode == 0
    return judge


def schema_keys(node, prefix=""):
    node = node.get("items", node)
    if "properties" in node:
        assert node["additionalProperties"] is False
    for name, value in node.get("properties", {}).items():
        assert value["description"]
        yield prefix + name
        yield from schema_keys(value, f"{prefix}{name}.")


def test_it_is_a_schema_with_the_parsers_keys():
    jsonschema.Draft7Validator.check_schema(SCHEMA)
    assert set(schema_keys(SCHEMA)) == parser_keys()


@pytest.mark.parametrize("name", WRITTEN)
def test_both_take_what_the_project_has_written(verdicts, name):
    assert verdicts(WRITTEN[name]) == (True, True)


@pytest.mark.parametrize("text", GOOD)
def test_both_take_other_spellings(verdicts, text):
    assert verdicts("version: 1\n" + text) == (True, True)


@pytest.mark.parametrize("text", ["", "[]", "name: a", "version: 2", "version: true",
                                  *("version: 1\n" + text for text in BAD)])
def test_both_refuse(verdicts, text):
    assert verdicts(text) == (False, False)
