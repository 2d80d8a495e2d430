"""The files under test, and the job that each must confine."""

import pathlib

from harness import HOME, as_user, execute, read_events, refusals, temporary_path

TOP = pathlib.Path("/src")
ARCHIVE, NPM_PACKAGE = [TOP / (TOP / f"build/relocatable/{name}.path").read_text().strip()
                        for name in ("archive", "npm")]
VERSION = (TOP / "VERSION").read_text().strip()
KEY = HOME / ".ssh/id_ed25519"


def as_dev(*directories, **variables):
    """The build directory is not in this PATH."""
    path = ":".join(map(str, [*directories, "/usr/bin"]))
    return {**as_user("dev"), "env": {"HOME": str(HOME), "PATH": path, **variables}}


def assert_confines_a_build(cordon, project, **process):
    (project / "hello.c").write_text('#include <stdio.h>\nint main(void) { puts("built"); }\n')
    job, audit = ["sh", "-c", f"make -sB hello && ./hello && cat {KEY}"], temporary_path(".jsonl")
    process = {"cwd": project, **as_dev(), **process}
    result = execute(cordon, "run", "-q", "--audit", audit, "--", *job, **process)
    assert (result.returncode, result.stdout, result.stderr) == (
        1, "built\n", f"cat: {KEY}: No such file or directory\n")
    assert [(event["op"], event["path"]) for event in refusals(read_events(audit))] == [("read", str(KEY))]
    assert execute(*job, **process).stdout == "built\n.ssh/id_ed25519"
