"""Random policies, trees and changes to them. TEST_SEED and TEST_ROUNDS choose the cases."""

import collections
import os
import shutil
import time
from errno import EACCES, ENOENT

import calls
import isolation
import model
import remote
from backend import BACKEND
from harness import REMOTE_NEEDS, make_tree

FIRST_SEED = int(os.environ.get("TEST_SEED", 1))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("TEST_ROUNDS", 10)))
NAMES = ["aa", "ab", ".a", "aé", "a.k"]
GLOBS = NAMES * 2 + ["*", "a*", "a?", "*.k", "?a", ".*", "**"]


def random_pattern(chance):
    names = chance.choices(GLOBS, k=chance.choice([1, 2, 2, 3]))
    if names[0] == "**" or chance.random() < 0.2:  # floats, but must not hit the agent's own files
        names = ["**", chance.choice(NAMES), *names[1:2]]
    return "/".join(names) + chance.choice(["", "", "", "/", "/**"])


def random_policy(chance):
    files = {kind: [random_pattern(chance) for _ in range(chance.randint(1, 3))]
             for kind in ["read", "write", "readonly", "deny", "except"]}
    files["write"] += chance.choice([[], ["*"], ["*"]])
    files["read"] += chance.choice([[], ["*"]])
    return files


def random_tree(chance, under=(), depth=3):
    tree = {}
    for name in chance.sample(NAMES, chance.randint(2, 4)):
        tree[under + (name,)] = depth > 1 and chance.random() < 0.6
        if tree[under + (name,)]:
            tree.update(random_tree(chance, under + (name,), depth - 1))
    return tree


ACTIONS = {
    "open": lambda path: os.close(os.open(path, os.O_RDONLY)),
    "change": lambda path: os.close(os.open(path, os.O_WRONLY)),
    "stat": os.lstat, "utime": os.utime, "create": calls.write, "mkdir": os.mkdir,
    "unlink": os.unlink, "link": os.link, "rename": os.rename,
    "symlink": lambda path: (os.symlink("x", path), remote.outcome(lambda: os.unlink(path))),
}


def perform(steps):
    outcomes = [remote.outcome(lambda: ACTIONS[action](*paths)) for action, paths, _ in steps]
    return [0 if kind == "value" else detail for kind, detail in outcomes]


def surprises(steps, errnos):
    """The steps that did not end as expected, each with its errno."""
    def expected(action, code, got):
        return isolation.as_refused(code, {"op": "attr"} if action == "utime" else {}, got)[0]

    return [(step, got) for step, got in zip(steps, errnos) if got != expected(step[0], step[2], got)]


class Host:
    """Changes a tree from outside. Its binds lie in one directory of their own, which moves too."""

    HOLDERS = ["am", ".m", "m.k"]

    def __init__(self, chance, work):
        self.chance, self.work, self.holder, self.points = chance, work, work / "am", []
        self.types = {}
        make_tree(self.holder)
        self.grow()

    def grow(self):
        tree = random_tree(self.chance)
        make_tree(self.work, *["/".join(path) + "/" * is_directory for path, is_directory in tree.items()])

    def entries(self):
        return sorted(path for path in self.work.rglob("*") if not path.is_relative_to(self.holder))

    def move(self):
        old = self.chance.choice(self.entries())
        new = self.chance.choice([self.work, *filter(os.path.isdir, self.entries())]) / self.chance.choice(NAMES)
        if not new.exists() and not new.is_relative_to(old):
            old.rename(new)

    def move_binds(self):
        self.holder = self.holder.rename(self.work / self.chance.choice(self.HOLDERS))

    def bind(self):
        source, name = self.chance.choice(self.entries()), self.chance.choice(NAMES)
        if name not in self.points:
            make_tree(self.holder, name + "/" * source.is_dir())
            calls.mount(str(source), str(self.holder / name), None, calls.MS_BIND)
            self.points.append(name)

    def unbind(self):
        if self.points:
            point = self.holder / self.points.pop()
            assert calls.libc.umount(bytes(point)) == 0
            point.rmdir() if point.is_dir() else point.unlink()

    def clear(self):
        while self.points:
            self.unbind()
        for name in NAMES:
            shutil.rmtree(self.work / name, ignore_errors=True)
            (self.work / name).unlink(missing_ok=True)

    def regrow(self):
        self.clear()
        self.grow()

    def update_types(self):
        """Records which paths are directories. Returns whether a recorded file has become one, or the reverse."""
        earlier, self.types = self.types, self.types | {path: path.is_dir() for path in self.work.rglob("*")}
        return any(self.types[path] != was_directory for path, was_directory in earlier.items())

    def aliases(self):
        """Each file as the list of its paths."""
        found = collections.defaultdict(list)
        for path in sorted(self.work.rglob("*")):
            found[path.stat().st_ino].append(path)
        return found.values()


def expectations(rules, aliases):
    """One path that refuses is enough. Otherwise one that grants is."""
    is_directory, path = aliases[0].is_dir(), str(aliases[-1])
    kinds = set().union(*[model.in_force(rules, each.parts[1:], is_directory) for each in aliases])
    writable = "write" in kinds and not kinds & set(model.RESTRICTIONS)
    yield "open", [path], 0 if "deny" not in kinds and kinds & {"read", "write"} else ENOENT
    if BACKEND.has("hidden_metadata"):
        visible = all(model.may_stat(rules, each.parts[1:], is_directory) for each in aliases)
        yield "stat", [path], 0 if visible else ENOENT
    yield "utime" if is_directory else "change", [path], 0 if writable else EACCES


def disturb(chance, work, sandbox, files, change_policy):
    host, binds = Host(chance, work), 0 if isolation.differs("Mounts") else 3
    for round in range(12):
        rules = [model.parse(kind, text, ()) for kind in files for text in files[kind]]
        steps = [step for aliases in host.aliases() for step in expectations(rules, aliases)]
        chance.shuffle(steps)
        if isolation.differs("Paths") and host.update_types():
            time.sleep(0.2)  # the guest's kernel caches a name's type for 0.1 s
        errnos = sandbox.call(lambda: perform(steps))
        assert surprises(steps, errnos) == [], (round, files)
        for change in chance.choices([host.move, host.bind, host.unbind, host.move_binds, host.regrow, change_policy],
                                     [6, binds, 1, 2, 1, 1], k=2):
            change()
    host.clear()


def rooted_policy(chance, work):
    files = {kind: [text if text.startswith("**") else f"{work}/{text}" for text in texts]
             for kind, texts in random_policy(chance).items()}
    files["write"] += chance.choice([[], [str(work)]])
    files["read"] += REMOTE_NEEDS
    return files
