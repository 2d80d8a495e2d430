"""The rules about files, written plainly and apart from the product: no automaton, no tables.

A path is a tuple of names. A rule is (kind, names, directories only).
"""

import re

RESTRICTIONS = ("deny", "readonly")


def parse(kind, text, base):
    names = tuple(name for name in text.split("/") if name)
    directories_only = text.endswith("/") and names[-1] != "**"
    names = names if names[0] == "**" else base + names
    while names and names[-1] == "**":
        names = names[:-1]
    return kind, names, directories_only


def name_matches(glob, name):
    return re.fullmatch(re.escape(glob).replace(r"\*", ".*").replace(r"\?", "."), name)


def matches(names, path):
    if not names:
        return not path
    if names[0] == "**":
        return any(matches(names[1:], path[skipped:]) for skipped in range(len(path) + 1))
    return bool(path) and name_matches(names[0], path[0]) and matches(names[1:], path[1:])


def literal_bytes(name):
    return len(re.sub(r"[*?]", "", name).encode())


def is_literal(name):
    return not re.search(r"[*?]", name)


def specificity(rule):
    _, names, directories_only = rule
    last = names[-1] if names else ""
    return is_literal(last), literal_bytes(last), directories_only, sum(map(literal_bytes, names))


def in_force(rules, path, is_directory):
    """The kinds of rule that hold at a path."""
    kinds = set()
    for depth in range(len(path) + 1):
        here = [rule for rule in rules if matches(rule[1], path[:depth])
                and (depth < len(path) or is_directory or not rule[2])]
        lifts = [specificity(rule) for rule in here if rule[0] == "except"]
        if lifts:
            kinds -= set(RESTRICTIONS)
        kinds |= {rule[0] for rule in here
                  if rule[0] not in RESTRICTIONS or not lifts or specificity(rule) >= max(lifts)}
    return kinds


def may_read(rules, path, is_directory):
    kinds = in_force(rules, path, is_directory)
    return "deny" not in kinds and bool(kinds & {"read", "write"})


def may_write(rules, path, is_directory):
    kinds = in_force(rules, path, is_directory)
    return "write" in kinds and not kinds & set(RESTRICTIONS)


def may_stat(rules, path, is_directory):
    """Only what lies beneath a denied directory is hidden, unless an exception names it or leads through it."""
    return "deny" not in in_force(rules, path[:-1], True) or any(
        matches(names, path) and (is_directory or not directories_only) or is_directory and names[:len(path)] == path
        and all(map(is_literal, path))
        for kind, names, directories_only in rules if kind == "except")


def may_symlink(rules, path):
    for kind, names, directories_only in rules:
        directories = range(len(names) if directories_only else len(names) - 1)
        if kind in RESTRICTIONS and any(literal_bytes(names[i]) and matches(names[:i + 1], path)
                                        for i in directories):
            return False
        if (kind == "write" and names == path and all(map(is_literal, names))
                and "write" not in in_force(rules, path[:-1], True)):
            return False
    return may_write(rules, path, False)


def reaching_beneath(rules, path):
    """Each rule that could still match deeper, and how far it has got."""
    return {(number, i) for number, (kind, names, _) in enumerate(rules) for i in range(len(names))
            if kind in (*RESTRICTIONS, "except") and names[i] != "**" and matches(names[:i], path)}
