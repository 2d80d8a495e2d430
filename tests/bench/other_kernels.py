"""other_kernels.py gvisor|microvm: --isolation beside the same runsc or QEMU without cordon.

The QEMU without cordon boots the same kernel on the same machine, and has the files by its own 9p server, which
caches only mapped pages, so that it too sees the host's changes.
"""

import contextlib
import functools
import pathlib
import re
import shutil
import statistics
import subprocess
import sys
import time

import bench
import isolation
import work
from backend import BACKEND
from bench import PROJECT, spread
from harness import CORDON, as_user, make_tree, sh

ROUNDS = 3
# gVisor in an emulated guest is so slow that it gets less work, once. Its clock counts instructions.
FILES, JOB_ROUNDS = {"microvm": 2000, "gvisor": 500}, {"microvm": ROUNDS, "gvisor": 1}
SMALL_BUILD = "make -s userspace/base/log.o userspace/base/util.o"
AS_DEV = {**as_user("dev"), "env": {**work.ENVIRONMENT, "PATH": f"/usr/bin:{isolation.RUNSC_DIRECTORY}"}}
PLAIN = pathlib.Path("/opt/plain")
INIT = f"""#!/busybox sh
for module in /*.ko; do /busybox insmod $module; done
/busybox mkdir /host
/busybox mount -t 9p -o trans=virtio,cache=mmap,msize=262144 host /host
/busybox mount -t proc proc /host/proc
/busybox mount -t devtmpfs dev /host/dev
/busybox chroot /host /usr/bin/setpriv --reuid 1000 --regid 1000 --clear-groups \\
    /usr/bin/env -C $(/busybox cat /host{PLAIN}/directory) HOME=/home/dev PATH=/usr/bin bash {PLAIN}/script
/busybox reboot -f
"""


def make_plain_initramfs():
    kernel = pathlib.Path(isolation.guest_kernel())
    root = make_tree(PLAIN / "root", user="root")
    plan = sh(f"modprobe -d {kernel.parent.parent} -S {kernel.name.removeprefix('vmlinuz-')} -a --show-depends "
              "virtio_mmio 9pnet_virtio 9p")
    for number, path in enumerate(dict.fromkeys(re.findall(r"^insmod (\S+)", plan, re.M))):
        sh(f"xzcat -f {path} >{root}/{number:02}.ko")
    shutil.copy("/usr/bin/busybox", root)
    (root / "init").write_text(INIT)
    sh("chmod +x init; ls | cpio --quiet -o -H newc >../initramfs", cwd=root)


def plain_qemu(script, directory):
    (PLAIN / "script").write_text(script)
    (PLAIN / "directory").write_text(str(directory))
    rate = round(float(re.search(r"cpu MHz\s*: (\S+)", pathlib.Path("/proc/cpuinfo").read_text())[1]) * 1000)
    return ["qemu-system-x86_64", "-nodefaults", "-display", "none", "-no-reboot", "-nic", "none", "-m", "4G",
            "-machine", "microvm,x-option-roms=off", "-bios", "qboot.rom", "-cpu", "Nehalem-v1", "-serial", "stdio",
            "-kernel", isolation.guest_kernel(), "-initrd", PLAIN / "initramfs", "-append",
            f"console=ttyS0 quiet loglevel=1 panic=-1 reboot=t no_timer_check cryptomgr.notests tsc_early_khz={rate} "
            "clearcpuid=cx16 tsc=reliable pci=off i8042.noaux i8042.nokbd swiotlb=noforce",
            "-fsdev", "local,id=host,path=/,security_model=none,multidevs=remap",
            "-device", "virtio-9p-device,fsdev=host,mount_tag=host"]


def plain_runsc(script, directory):
    return [f"{isolation.RUNSC_DIRECTORY}/runsc", "--rootless", "--network=host", "--ignore-cgroups", "--overlay2=none",
            "--file-access=shared", "--dcache=0", "--directfs=false", "--root", "/tmp/runsc",
            "do", "--force-overlay=false", "bash", "-c", script]


def with_cordon(kernel, script, directory):
    return [CORDON, "run", "-q", *isolation.options(kernel), "--", "bash", "-c", script]


def with_cordon_booting(script, directory):
    line = with_cordon("microvm", script, directory)
    sh(f"rm -f {isolation.STORE}/* {isolation.KEPT_GUESTS}/*")
    return line


def memory_of_user():
    """The proportional set size of dev's processes, in MiB, with the whole of each memfd that they hold."""
    total, memfds = 0, {}
    for process in pathlib.Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, KeyError):
            if "\nUid:\t1000\t" in (process / "status").read_text():
                sizes = dict(re.findall(r"(\w+): +(\d+) kB", (process / "smaps_rollup").read_text()))
                total += int(sizes["Pss"]) - int(sizes["Pss_Shmem"])
                memfds.update((fd.stat().st_ino, fd.stat().st_blocks // 2) for fd in (process / "fd").iterdir()
                              if "memfd:" in str(fd.readlink()))
    return (total + sum(memfds.values())) / 1024


def start_up(contender):
    """Returns the milliseconds until the command's first output, and the memory then."""
    line = contender("echo ready; sleep 2", PROJECT)
    before = time.monotonic()
    with subprocess.Popen(line, cwd=PROJECT, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          stderr=subprocess.DEVNULL, **AS_DEV) as process:
        assert b"ready" in process.stdout.readline(), line
        return (time.monotonic() - before) * 1000, memory_of_user()


def time_job(contender, confined, name, script, undo):
    sh(undo, cwd=PROJECT / name)
    timed = bench.proven(f"before=$EPOCHREALTIME; {script} && echo took $before $EPOCHREALTIME", confined)
    result = subprocess.run(contender(timed, PROJECT / name), cwd=PROJECT / name, text=True, capture_output=True,
                            stdin=subprocess.DEVNULL, **AS_DEV)
    before, after = map(float, (re.search(r"took (\S+) (\S+)", result.stdout) or sys.exit(result)).groups())
    return (after - before) * 1000


def show(row, seen):
    print(row)
    for name, values in seen.items():
        share = statistics.median(values) / statistics.median(seen["without cordon"])
        print(f"    {name:24} {spread(values):32} {share:5.2f}", flush=True)


def main(kernel):
    bench.begin(f"--isolation {kernel}")
    contenders = {"without cordon": plain_qemu if kernel == "microvm" else plain_runsc,
                  "cordon": functools.partial(with_cordon, kernel)}
    if kernel == "microvm":
        make_plain_initramfs()
    with BACKEND.unprivileged_runs():
        for each in contenders.values():
            start_up(each)
        starts = {**contenders, **({"cordon, first start": with_cordon_booting} if kernel == "microvm" else {})}
        seen = bench.in_turns({name: functools.partial(start_up, each) for name, each in starts.items()}, ROUNDS)
        for column, row in enumerate(["start-up in ms", "memory in MiB"]):
            show(row, {name: [pair[column] for pair in pairs] for name, pairs in seen.items()})

        work.FILES = FILES[kernel]
        for job in "C build", "git status":
            name, fill, script, undo = work.JOBS[job]
            if (kernel, job) == ("gvisor", "C build"):
                script = SMALL_BUILD
            fill(make_tree(PROJECT / name))
            # Otherwise each would rewrite the index with its own idea of owners and inode numbers.
            sh("[ ! -d .git ] || git config core.checkStat minimal", cwd=PROJECT / name, **as_user("dev"))
            sh(script, cwd=PROJECT / name, **AS_DEV)  # fills the host's caches
            turns = {who: functools.partial(time_job, each, who == "cordon", name, script, undo)
                     for who, each in contenders.items()}
            show(f"{job} in ms", bench.in_turns(turns, JOB_ROUNDS[kernel]))


if __name__ == "__main__":
    main(sys.argv[1])
