"""What readelf finds in the programs, and in a small one that the same rules build with a distribution's flags."""

import os
import re

import pytest
from product import CORDON, TOP, output

PROXY = CORDON.with_name("cordon-proxy")
ALL = {"PIE", "RELRO", "BIND_NOW", "fortify", "stack protector", "no executable stack"}
SAMPLE = """#include <stdio.h>
#include <string.h>
int main(int argc, char **argv) { char name[64]; strcpy(name, argv[0]); return puts(name); }
"""
# Debian's compiler hardens by itself. This one has to be told.
SOFT = "gcc -fno-pie -no-pie -fno-stack-protector -U_FORTIFY_SOURCE -Wl,-z,norelro,-z,lazy,-z,execstack"
FLAGS = {
    "none": {},
    "plain": dict(CFLAGS="-g", LDFLAGS="-Wl,-O1"),
    "debian": dict(CFLAGS="-g -O2 -fstack-protector-strong -Wformat -Werror=format-security",
                   CPPFLAGS="-Wdate-time -D_FORTIFY_SOURCE=2", LDFLAGS="-Wl,-z,relro"),
    "own level": dict(CFLAGS="-O2 -pipe -Wp,-D_FORTIFY_SOURCE=1"),
}


def protections(program):
    text = output("readelf", "--wide", "--program-headers", "--dynamic", "--dyn-syms", program,
                  env={**os.environ, "LC_ALL": "C"})
    signs = {"PIE": r"\(FLAGS_1\).* PIE", "RELRO": r"GNU_RELRO", "BIND_NOW": r"\(FLAGS\).* BIND_NOW",
             "fortify": r" __\w+_chk@", "stack protector": r" __stack_chk_fail@",
             "no executable stack": r"GNU_STACK.* RW  "}
    return {name for name, sign in signs.items() if re.search(sign, text)}


@pytest.fixture
def sample(tmp_path):
    (tmp_path / "sample.c").write_text(SAMPLE)
    return tmp_path / "sample.c"


def build(sample, arguments, environment):
    output("make", "-s", f"BUILD={sample.parent}", f"SOURCES={sample}", f"CC={SOFT}", *arguments,
           f"PROXY_SOURCES={sample}", cwd=TOP, env={"PATH": os.environ["PATH"], **environment})
    assert protections(sample.with_name("cordon-proxy")) == protections(sample.with_name("cordon"))
    return sample.with_name("cordon")


def libraries(program):
    text = output("readelf", "--dynamic", program, env={**os.environ, "LC_ALL": "C"})
    return set(re.findall(r"\(NEEDED\).*\[(lib[a-z_0-9]+)", text))


@pytest.mark.parametrize("program", [CORDON, PROXY], ids=["cordon", "cordon-proxy"])
def test_the_programs(program):
    assert protections(program) == ALL


def test_only_the_proxy_links_the_network_libraries():
    network = {"libevent_core", "libevent_extra", "libssl", "libnghttp2"}
    assert network <= libraries(PROXY) and not network & libraries(CORDON)


def test_the_proxy_links_no_parser_of_policies():
    assert "libyaml" in libraries(CORDON) and not {"libyaml", "libbpf"} & libraries(PROXY)


def test_the_soft_compiler_alone_gives_none(sample):
    output(*SOFT.split(), "-O2", "-o", sample.with_name("soft"), sample)
    assert protections(sample.with_name("soft")) == set()


@pytest.mark.parametrize("name", FLAGS)
def test_flags_in_the_environment(sample, name):
    assert protections(build(sample, [], FLAGS[name])) == ALL


@pytest.mark.parametrize("name", FLAGS)
def test_flags_as_arguments(sample, name):
    assert protections(build(sample, [f"{key}={value}" for key, value in FLAGS[name].items()], {})) == ALL


def test_without_the_optimizer_only_fortify_goes(sample):
    assert protections(build(sample, ["CFLAGS=-O0"], {})) == ALL - {"fortify"}
