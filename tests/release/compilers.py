"""Builds with each compiler, and has each kernel refuse something with each build.

    compilers.py [--kernels "6.1 6.12"] [--bpf-only] [COMPILER...]

The compilers, such as gcc-11 or clang-19, are by default all that apt offers from OLDEST on. A clang
builds both sides, and the BPF side for arm64 as well. With --bpf-only, user space is that of `make`.
"""

import argparse
import os
import re
import subprocess
import sys

sys.path.insert(0, os.path.join(os.path.dirname(__file__), "../vm"))

import guest  # noqa: E402
import image  # noqa: E402

OLDEST = {"gcc": 11, "clang": 14}
BUILDS = "build/compilers"
LOADER = "objects/userspace/backend/bpf/load.o"

# With anything left in the kernel, the next build's refusal could be that of this one's programs.
TRY = """
for name in {names}; do
    cordon=/src/{builds}/$name/cordon
    if CORDON_DEBUG=1 $cordon doctor --backend bpf >/tmp/log 2>&1 && $cordon unload; then
        echo "$name: $(tail -n 1 /tmp/log)"
    else
        echo "$name: FAILED"; tail -n 25 /tmp/log; failed=1
    fi
    for try in $(seq 100); do [ -z "$(bpftool link show)" ] && continue 2; sleep 0.1; done
    echo "$name: FAILED to leave the kernel"; exit 1
done
exit $failed
"""


def offered():
    found = re.findall(r"^(gcc|clang)-(\d+) ", image.output("apt-cache", "search", "-n", "^(gcc|clang)-[0-9]+$"), re.M)
    return [f"{family}-{version}" for family, version in sorted(found) if int(version) >= OLDEST[family]]


def make(*arguments):
    return subprocess.call(["make", "-s", f"-j{len(os.sched_getaffinity(0))}", *arguments]) == 0


def build(compiler, bpf_only):
    """Returns the name of the build's directory, or None if it failed."""
    name = f"{compiler}-bpf" if bpf_only else compiler
    directory, arm64 = f"{BUILDS}/{name}", f"{BUILDS}/{compiler}-arm64"
    is_clang = compiler.startswith("clang")
    settings = [f"BUILD={directory}", *([f"CLANG={compiler}"] if is_clang else [])]
    if bpf_only:
        # The proxy is linked from the objects of `make`, before any rule has made this directory.
        os.makedirs(directory, exist_ok=True)
        settings += ["OBJECTS=$(patsubst %.c,build/objects/%.o,$(CORDON_SOURCES:$(BUILD)/%=build/%))",
                     "PROXY_OBJECTS=$(PROXY_SOURCES:%.c=build/objects/%.o)",
                     f"MODULE_OBJECTS={directory}/{LOADER} "
                     f"$(filter-out %/{LOADER},$(MODULE_SOURCES:%.c=build/objects/%.o))"]
    else:
        settings.append(f"CC={compiler}")
    built = make(*settings) and (
        not is_clang or make(f"BUILD={arm64}", f"CLANG={compiler}", "MACHINE=aarch64", f"{arm64}/cordon.bpf.o"))
    print(f"{name}: {'built' if built else 'FAILED to build'}", flush=True)
    return name if built else None


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--kernels", default="")
    parser.add_argument("--bpf-only", action="store_true")
    parser.add_argument("compilers", nargs="*")
    options = parser.parse_args()
    os.chdir(image.PROJECT)
    releases = options.kernels.split() or image.releases()
    compilers = options.compilers or [each for each in offered() if "clang" in each or not options.bpf_only]
    subprocess.run(["scripts/packages.sh", "install", *compilers], check=True)
    if options.bpf_only and not make():
        return 1

    names = [build(compiler, options.bpf_only) for compiler in compilers]
    script = TRY.format(names=" ".join(filter(None, names)), builds=BUILDS)
    statuses = [guest.run(release, script, lambda line: line and print(f"[{release}] {line}", flush=True), seconds=7200)
                for release in releases]
    passed = names and all(names) and not any(statuses)
    print("Every build enforces on every kernel." if passed else "FAILED")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
