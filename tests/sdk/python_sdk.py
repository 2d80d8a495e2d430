"""test_sdk.py runs these against the installed package, in a git repository, with a key in ~/.ssh."""

import os
import pathlib
import time

import pytest

import cordon

KEY = pathlib.Path.home() / ".ssh/id_ed25519"


def create(**options):
    return cordon.Sandbox.create(args=["--backend", os.environ["TEST_BACKEND"]], **options)


def test_output_is_streamed_while_commands_overlap():
    with create(env={"A": "a"}) as sandbox:
        result = sandbox.exec("cat; until [ -e $TMPDIR/go ]; do sleep 0.01; done; echo $A$B >&2; exit 3", input="in",
                              env={"B": "b"}, on_stdout=lambda chunk: sandbox.exec("touch $TMPDIR/go"))
        assert (result.status, result.stdout, result.stderr, result.timed_out) == (3, "in", "ab\n", False)
        result = sandbox.exec(["seq", "99999"], max_output=4, cwd="/")
        assert (result.stdout, result.truncated) == ("1\n2\n", True) and result.usage.peak_memory_bytes


def test_a_time_limit_and_an_exception_end_one_command():
    def interrupt(chunk):
        raise KeyboardInterrupt(int(chunk))

    with create() as sandbox:
        result = sandbox.exec("sleep 1000", timeout=0.05)
        assert (result.status, result.timed_out) == (124, True)
        with pytest.raises(KeyboardInterrupt) as caught:
            sandbox.exec("echo $$; sleep 1000", on_stdout=interrupt)
        while os.path.exists(f"/proc/{caught.value.args[0]}"):
            time.sleep(0.01)
        assert sandbox.exec("exit 125").status == 125


def test_files_refusals_and_a_remedy():
    data, notes = os.urandom(1 << 20), pathlib.Path.home() / "notes"
    with create() as sandbox:
        sandbox.write_file("-new dir/$(file)", data)
        assert sandbox.read_file("-new dir/$(file)") == data
        with pytest.raises(cordon.FileError, match="over 10 bytes"):
            sandbox.read_file("/dev/zero", 10)
        with pytest.raises(cordon.FileError) as denied:
            sandbox.read_file(KEY)
        assert [(each.op, each.path, each.remedy) for each in denied.value.refusals] == [("read", str(KEY), None)]
        assert KEY.read_bytes()
        with pytest.raises(cordon.FileError) as refused:
            sandbox.write_file(notes, "text")
        sandbox.grant(*refused.value.refusals[0].remedy.arguments)
        sandbox.write_file(notes, "text")


def test_diff_snapshots_apply_and_a_conflict():
    file = pathlib.Path("file")
    with create(ephemeral=True) as first, create(ephemeral=True) as second:
        first.exec("echo first >file; git commit -qam first")
        snapshot = first.snapshot()
        first.write_file("dropped", "")
        first.restore(snapshot)
        second.write_file("file", "second\n")
        assert "\n+first\n" in first.diff() and first.changes().files == [cordon.FileChange("file", "modified", False)]
        assert first.apply().commits[0].subject == "first"
        with pytest.raises(cordon.ConflictError) as caught:
            second.apply()
        assert (caught.value.conflicts, file.read_text()) == (["file"], "first\n")
        second.apply("file", force=True)
        assert file.read_text() == "second\n"


def test_closing_warns_of_a_new_repository():
    with pytest.warns(UserWarning, match="made the repository"), create() as sandbox:
        sandbox.exec("git init -q made")


def test_failures_of_cordon_are_errors():
    for options in dict(policies=["absent"]), dict(program="/absent"):
        with pytest.raises(cordon.CordonError, match="absent"):
            create(**options)
    with pytest.raises(TypeError):
        create(write="/data")
    with create(name="named") as sandbox:
        cordon.Sandbox.attach("named").close()
        with pytest.raises(cordon.CordonError, match="there is no sandbox"):
            sandbox.exec("true")
