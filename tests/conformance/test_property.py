"""Random policies, trees and operations: the sandbox, `explain` and the plain model must agree.

They must also agree while the host changes things under a sandbox that has seen them before.
TEST_SEED and TEST_ROUNDS choose the cases.
"""

import random
import shutil
from errno import EACCES, ENOENT, EXDEV

import pytest

import model
from backend import BACKEND
from harness import REMOTE_NEEDS, Sandbox, cordon, make_tree, policy_file
from random_cases import NAMES, SEEDS, disturb, perform, random_policy, random_tree, rooted_policy, surprises


class Case:
    """The tree as the model expects it to be, and the operations so far with their errnos."""

    def __init__(self, chance, base, rules):
        self.chance, self.base, self.rules = chance, base, rules
        self.tree, self.steps = random_tree(chance), []

    def ask(self, question, path, *more):
        return question(self.rules, self.base + path, *more)

    def expect(self, action, allowed, code, *paths):
        self.steps.append((action, ["/".join(path) for path in paths], 0 if allowed else code))
        return allowed

    def free_name(self):
        directories = [()] + [path for path, is_directory in self.tree.items() if is_directory]
        path = self.chance.choice(directories) + (self.chance.choice(NAMES),)
        return None if path in self.tree else path

    def look_at(self, path):
        is_directory = self.tree[path]
        self.expect("open", self.ask(model.may_read, path, is_directory), ENOENT, path)
        if BACKEND.has("hidden_metadata"):
            self.expect("stat", self.ask(model.may_stat, path, is_directory), ENOENT, path)
        self.expect("utime", self.ask(model.may_write, path, is_directory), EACCES, path)

    def move(self, old, new):
        is_directory = self.tree[old]
        ends = all(self.ask(model.may_write, path, is_directory) for path in (old, new))
        same_rules = (self.ask(model.reaching_beneath, old) == self.ask(model.reaching_beneath, new))
        if not self.expect("rename", ends and (same_rules or not is_directory),
                           EXDEV if ends else EACCES, old, new):
            return
        for path in [path for path in self.tree if path[:len(old)] == old]:
            moved, is_directory = new + path[len(old):], self.tree.pop(path)
            self.tree[moved] = is_directory
            # The promise itself: nothing got out from under a restriction, or in under one.
            before, after = (self.ask(model.in_force, each, is_directory) for each in (path, moved))
            assert before & set(model.RESTRICTIONS) == after & set(model.RESTRICTIONS)

    def change(self):
        if not self.tree:
            return
        old, new = self.chance.choice(list(self.tree)), self.free_name()
        action = self.chance.choice(["create", "mkdir", "symlink", "unlink", "link", "rename", "rename"])
        if not new or new[:len(old)] == old or (action in ("unlink", "link") and self.tree[old]):
            return
        if action == "rename":
            self.move(old, new)
        elif action == "symlink":
            self.expect(action, self.ask(model.may_symlink, new), EACCES, new)
        elif action == "unlink":
            if self.expect(action, self.ask(model.may_write, old, False), EACCES, old):
                del self.tree[old]
        else:
            paths = [old, new] if action == "link" else [new]
            if self.expect(action, all(self.ask(model.may_write, path, action == "mkdir")
                                       for path in paths), EACCES, *paths):
                self.tree[new] = action == "mkdir"


@pytest.mark.parametrize("seed", SEEDS)
def test_kernel_explain_and_model_agree(work, seed):
    chance, base = random.Random(seed), work.parts[1:]
    files = random_policy(chance)
    case = Case(chance, base, [model.parse(kind, text, base) for kind in files for text in files[kind]])
    make_tree(work, *["/".join(path) + "/" * is_directory for path, is_directory in case.tree.items()])
    for _ in range(150):
        case.change()
    for path in case.tree:
        case.look_at(path)

    policy, steps = {"files": {**files, "read": files["read"] + REMOTE_NEEDS}}, case.steps
    with Sandbox(policy, cwd=work) as sandbox:
        errnos = sandbox.call(lambda: perform(steps))
    assert surprises(steps, errnos) == [], files

    for path in chance.sample(sorted(case.tree), min(8, len(case.tree))):
        for action, question in [("read", model.may_read), ("write", model.may_write)]:
            status = cordon("explain", "-p", policy_file(policy), action, "/".join(path), cwd=work).returncode
            assert status == int(not case.ask(question, path, case.tree[path])), (files, action, path)
    shutil.rmtree(work)


@pytest.mark.parametrize("seed", SEEDS[::4])
def test_a_run_follows_the_hosts_changes_and_grants(work, seed):
    chance = random.Random(seed)
    files = rooted_policy(chance, work)

    def grant():
        files["write"].append(str(work / chance.choice(NAMES)))
        result = cordon("grant", sandbox.id, "--write", files["write"][-1])
        # The entry stays in the model, so the comparison also shows that it would have changed nothing.
        assert result.returncode == 0 or "changes nothing" in result.stderr, result.stderr

    with Sandbox({"files": files}, cwd=work) as sandbox:
        disturb(chance, work, sandbox, files, grant)
