"""The directories of userspace/ depend on each other in one direction, by includes and by linked symbols."""

import functools
import os
import re

import pytest
from product import CORDON, TOP, output

USERSPACE = TOP / "userspace"
MODULE = CORDON.with_name("cordon-bpf.so")

# From the bottom up: what each layer may use, besides itself and base. A file is in the layer with the longest name
# that its path, without the suffix, starts with.
LAYERS = {
    "base": "",
    "checked": "",
    "policy": "",
    "proxy": "policy",
    "host": "policy proxy",
    "audit": "policy proxy",
    "tools": "policy audit",
    "backend": "policy proxy host audit",
    "backend/bpf": "checked policy proxy host audit backend",
    "gate": "checked policy audit",
    "backend/rootless": "policy proxy host audit backend gate",
    "backend/select": "policy host audit backend backend/bpf backend/rootless",
    "spawner": "",
    "isolation/link": "",
    "isolation/init": "checked spawner isolation/link",
    "isolation/shim": "checked spawner isolation/link",
    "isolation": "policy host isolation/link isolation/init",
    "run": "checked policy proxy host audit backend backend/select spawner isolation/link isolation",
    "daemon": "policy proxy host audit backend/bpf",
    "cli": "policy host audit tools backend/bpf backend/rootless isolation run",
}


def files(pattern):
    return sorted(str(path.relative_to(USERSPACE)) for path in USERSPACE.rglob(pattern))


def layer_of(path):
    stem = os.path.splitext(path)[0]
    return max((layer for layer in LAYERS if f"{stem}/".startswith(f"{layer}/")), key=len, default=None)


def symbols(binary, *options):
    """The names that nm lists, without their versions."""
    return {re.split("[ @]", line)[0] for line in output("nm", "--portability", *options, binary).splitlines()}


@functools.cache
def object_symbols(source, option):
    return symbols((CORDON.parent / "objects/userspace" / source).with_suffix(".o"), "--extern-only", option)


@functools.cache
def links():
    """Each (user, symbol, definer), for the symbols that one source takes from another."""
    definers = {name: source for source in files("*.c") for name in object_symbols(source, "--defined-only")}
    return {(source, name, definers[name]) for source in files("*.c")
            for name in object_symbols(source, "--undefined-only") if name in definers}


@functools.cache
def includes():
    """The same for headers."""
    return {(path, "#include", header) for path in files("*.[ch]")
            for header in re.findall(r'^#include "(.+/.+)"', (USERSPACE / path).read_text(), re.M)}


def violations(uses):
    return {(user, name, used) for user, name, used in uses
            if layer_of(used) not in {"base", layer_of(user), *LAYERS[layer_of(user)].split()}}


def test_the_table_has_every_directory_and_no_cycle():
    directories = [*USERSPACE.iterdir(), *(USERSPACE / "backend").iterdir()]
    assert {str(path.relative_to(USERSPACE)) for path in directories if path.is_dir()} <= set(LAYERS)
    for height, (layer, uses) in enumerate(LAYERS.items()):
        assert layer in map(layer_of, files("*.c")) and set(uses.split()) <= set(list(LAYERS)[:height])


@pytest.mark.parametrize("uses", [links, includes])
def test_a_layer_uses_only_what_the_table_gives_it(uses):
    assert violations(uses()) == set()


def test_run_uses_a_back_end_only_through_its_table():
    used = {layer_of(used) for user, _, used in links() if layer_of(user) == "run"}
    assert "backend" in used and not used & {"backend/bpf", "backend/rootless"}


def test_the_commands_use_one_file_of_the_bpf_back_end():
    assert {used for user, _, used in links() | includes()
            if (layer_of(user), layer_of(used)) == ("cli", "backend/bpf")} == {"backend/bpf/admin.c",
                                                                               "backend/bpf/admin.h"}


def test_only_the_bpf_back_end_uses_libbpf():
    libbpf = symbols(output("cc", "-print-file-name=libbpf.so").strip(), "--dynamic", "--defined-only")
    assert {layer_of(source) for source in files("*.c")
            if libbpf & object_symbols(source, "--undefined-only")} == {"backend/bpf"}


def test_only_the_module_loads_the_privileged_libraries():
    def loaded(binary):
        return set(re.findall(r"^\s(lib[a-z]+)", output("ldd", binary, env={**os.environ, "LC_ALL": "C"}), re.M))

    privileged = {"libbpf", "libelf", "libsystemd"}
    assert privileged <= loaded(MODULE) and not privileged & loaded(CORDON)


def test_cordon_exports_all_that_the_module_takes_from_it():
    """The linker cannot check this, and only root would find out."""
    taken = symbols(MODULE, "--dynamic", "--undefined-only") & {name for _, name, _ in links()}
    assert taken and taken <= symbols(CORDON, "--dynamic", "--defined-only")
