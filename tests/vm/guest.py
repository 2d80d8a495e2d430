"""Boots a throw-away QEMU guest with no network card, and runs one shell script in it.

    guest.py [--kernel RELEASE] [--cpus N] [--memory MIB] [--boot ARGUMENTS] [SCRIPT]

With no script, it gives a shell. The project is at /src, read-only. The kernel `native` is the host's own:
the script then runs in namespaces that are laid out like a guest. One such as `6.12-arm64` boots an arm64 guest.
"""

import argparse
import os
import pathlib
import re
import subprocess
import sys
import tempfile
import threading

import arm64
import image

STATUS = "guest-exit-status:"
MEMORY = 3072
NATIVE = "native"
# With this among the boot arguments, a current systemd and its libraries cover the host's.
NEW_SYSTEMD = "cordon.new_systemd"
# With random addresses, the emulator would translate each program anew at every start.
# On a busy host the kernel's check of its timer sees no tick, and panics.
FOR_SPEED = "no_timer_check norandmaps mitigations=off init_on_alloc=0 cryptomgr.notests audit=0"
TROUBLE = re.compile(r"\] (BUG:|WARNING: (CPU|.*, CPU#)|Oops|general protection|Kernel panic)")


def accelerator(boot):
    """/dev/kvm can exist on a processor that cannot use it.

    Emulated CPUs take turns: on threads of their own, QEMU 7 now and then runs stale code while
    the kernel patches itself, and the guest crashes. A script that needs them to run at once boots
    with maxcpus=1, and brings the others online when the patching is over.

    With count_instructions, the guest's clock moves a nanosecond for each.
    """
    if "count_instructions" in boot:
        return ["-accel", "tcg", "-cpu", "Nehalem", "-icount", "shift=0,sleep=off"]
    flags = pathlib.Path("/proc/cpuinfo").read_text()
    if re.search(r"\b(vmx|svm)\b", flags) and os.access("/dev/kvm", os.R_OK | os.W_OK):
        return ["-accel", "kvm", "-cpu", "host"]
    threads = "multi" if "maxcpus=1" in boot else "single"
    return ["-accel", f"tcg,thread={threads}", "-cpu", "Nehalem"]


def command(release, job, scratch, cpus, boot, memory, source=image.PROJECT):
    serial = ["-chardev", "stdio,id=job,signal=off"]
    if release.endswith(arm64.SUFFIX):
        tree, console = arm64.kernel(release), "ttyAMA0"
        image.initramfs(tree, job, scratch / "initramfs", arm64.root() / "usr/bin/busybox")
        shares = {"usr": arm64.root() / "usr", "servers": arm64.root() / "empty", "cross": arm64.PROGRAMS}
        machine, boot = arm64.MACHINE, f"{boot} cordon.cross"
        serial += ["-device", "pci-serial,chardev=job"]
    else:
        tree, console = image.kernel(release), "ttyS1"
        image.initramfs(tree, job, scratch / "initramfs")
        shares = {"usr": "/usr", "servers": image.servers() / "usr"}
        machine = ["qemu-system-x86_64", *accelerator(boot)]
        serial += ["-serial", "chardev:job"]
    shares.update(kernel=tree / "usr", src=source)
    if NEW_SYSTEMD in boot:
        shares["systemd"] = image.new_systemd() / "usr"

    line = [*machine, "-smp", str(cpus), "-m", str(memory), "-nic", "none",
            "-nodefaults", "-display", "none", "-no-reboot",
            "-kernel", image.vmlinuz(tree), "-initrd", scratch / "initramfs",
            "-append", f"cordon.guest console={console} loglevel=5 panic=-1 {FOR_SPEED} preempt=full "
                       f"lsm=landlock,yama,bpf {boot}"]
    for tag, path in shares.items():
        line += ["-virtfs", f"local,path={str(path).replace(',', ',,')},mount_tag={tag},"
                            "security_model=none,readonly=on,multidevs=remap"]
    return [*line, *serial, "-serial", f"file:{scratch}/console"]


def run(release, script, on_line=print, cpus=1, boot="", seconds=1500, memory=MEMORY, source=image.PROJECT):
    """Returns the script's status, or 1 if the guest failed, hung, or its kernel complained.

    `source` is what the guest sees at /src. It needs tests/vm, and no more of the project.
    """
    status = None
    job = f"stty -opost; (\n{script}\n) </dev/null; printf '\\n{STATUS}%d\\n' $?; stty -opost\n"
    with tempfile.TemporaryDirectory() as directory:
        scratch = pathlib.Path(directory)
        with subprocess.Popen(command(release, job, scratch, cpus, boot, memory, source), text=True,
                              errors="replace", stdin=subprocess.DEVNULL,
                              stdout=subprocess.PIPE) as qemu:
            timer = threading.Timer(seconds, qemu.kill)
            timer.daemon = True
            timer.start()
            for line in qemu.stdout:
                if line.startswith(STATUS):
                    status = int(line[len(STATUS):])
                else:
                    on_line(line.rstrip("\n"))
            timer.cancel()
        console = scratch / "console"
        log = console.read_text(errors="replace") if console.exists() else ""
    if status is None or TROUBLE.search(log):
        on_line(f"The Linux {release} guest failed. Its console ends:\n{log[-6000:]}")
        return 1
    return status


def way_to_root(user_namespace_will_do):
    """The words to put before a command. A user namespace needs newuidmap, and a range in /etc/subuid."""
    if os.geteuid() == 0:
        return []
    unshare = ["unshare", "--map-auto", "--map-root-user"]
    if user_namespace_will_do and subprocess.run([*unshare, "--mount", "true"], capture_output=True).returncode == 0:
        return unshare
    return ["sudo"]


def run_in_namespaces(script, on_line=print, user_namespace_will_do=False):
    """As run(), on the host's own kernel."""
    line = [*way_to_root(user_namespace_will_do), image.HERE / "namespaces", image.PROJECT, image.servers(), script]
    with subprocess.Popen(line, text=True, errors="replace", stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as shell:
        for text in shell.stdout:
            on_line(text.rstrip("\n"))
    return shell.returncode


def shell(release, cpus, boot, memory):
    job = "echo 'The project is at /src. Leave the shell to power off.'; cd /src; bash -i\n"
    with tempfile.TemporaryDirectory() as scratch:
        return subprocess.call(command(release, job, pathlib.Path(scratch), cpus, boot, memory))


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--kernel")
    parser.add_argument("--cpus", type=int, default=1)
    parser.add_argument("--memory", type=int, default=MEMORY)
    parser.add_argument("--boot", default="")
    parser.add_argument("script", nargs="?")
    options = parser.parse_args()
    if options.kernel == NATIVE:
        return run_in_namespaces(options.script, lambda line: print(line, flush=True), user_namespace_will_do=True)
    release = options.kernel or image.host_releases()[-1]
    if not options.script:
        return shell(release, options.cpus, options.boot, options.memory)
    return run(release, options.script, lambda line: print(line, flush=True), options.cpus,
               options.boot, seconds=7200, memory=options.memory)


if __name__ == "__main__":
    sys.exit(main())
