// SPDX-License-Identifier: GPL-2.0-only

#include "backend/rootless/differences.h"

#include "base/landlock.h"
#include "gate/protocol.h"

/* clang-format off */
// NOLINTBEGIN(bugprone-suspicious-missing-comma): a row takes several lines
static const char *const on_every_host[] = {
	"stat, readlink and listxattr work beneath a denied directory, unless --hide-metadata is "
	"given. Contents, listings and watches do not",

	"No namespace or mount can be made, and Landlock is absent, so an agent's own sandbox "
	"cannot run inside. Nor can another cordon",

	"32-bit programs do not run. io_uring, openat2, clone3, fanotify, userfaultfd and POSIX "
	"message queues give ENOSYS. No core file is written",

	"Before Linux 7.4, a signal whose handler lacks SA_RESTART, as those of Python scripts "
	"and dash's traps do, can make a checked call, such as mkdir, fail with EINTR. The gate "
	"adds that flag to dash's handler for SIGCHLD",

	"What can be executed is fixed at the start: a file that appears later, directly in a "
	"directory that is not writable and has a rule beneath it, gives EACCES. So does a "
	"program that its user may not read. One whose binfmt_misc handler is a script is killed",

	"execve gives EPERM in a traced process that has several threads, that would not stop "
	"for its tracer, or whose tracer is outside the sandbox. gdb and strace work inside, but "
	"cannot themselves be traced. An open /proc/PID/cmdline does not follow later changes",

	"A file whose whole path is 4,096 bytes or longer is refused",

	"A file is checked at the paths of the host's bind mounts, but not at those of an "
	"overlay's layers",

	"Names that start with .cordon-move- are the gate's: a watcher may see one, and a "
	"directory or link cannot have one. Exchanging two files can give EINVAL where a rule "
	"tells files from directories",

	"An open that fails with EMFILE has already created or truncated the file. While 1,024 "
	"checked calls are blocked, as on FIFOs, all others wait",

	"Opening a terminal does not make it the controlling one, and TIOCSCTTY does. In a "
	"process with several threads, and in all once two have shared their descriptors, as "
	"under LeakSanitizer, an ioctl that the gate does not know gives ENOTTY. It knows those "
	"of terminals, sockets, GPUs, KVM and chattr",

	"A process cannot hide its memory from the sandbox's others: PR_SET_DUMPABLE has no "
	"effect",

	"The peer of a unix socket sees the gate's pid",

	"SO_ZEROCOPY gives ENOPROTOOPT, and TCP_FASTOPEN_CONNECT has no effect. A unix datagram "
	"server cannot answer an unlisted client. A socket that is bound through a symbolic link "
	"or .. has its real path as its name. No link-local address can be bound, and the "
	"daemon's socket cannot be listed. A non-blocking connect to a server inside whose queue "
	"is full waits for up to 2 seconds, and then gives ETIMEDOUT",

	"TCP's SO_REUSEPORT reads as 0 until a second listener needs it. From then on the host "
	"could join the port, so the sandbox reaches it only if it is listed, as by --allow "
	"localhost:8080",

	"UDP is checked at connect. Connecting a socket to a second address gives EISCONN, as "
	"does disconnecting one that has sent to another host. SO_REUSEADDR and SO_REUSEPORT read"
	" as 0 until bind, and UDP_CORK gives ENOPROTOOPT. A server inside can answer listed "
	"peers and those on loopback that have connected, but connect only to the former. No "
	"socket can bind a port of the sandbox's while a client inside is connected to it, nor "
	"the host for 0.4 seconds after its last use",

	"With listen: loopback, other hosts find the port closed, and no event is logged. A UDP "
	"socket with a port of the kernel's choice hears any host, and one with a fixed port can "
	"talk to another host only once it is connected",

	"Without a cgroup from systemd's user manager, memory and processes are counted five "
	"times a second. Past a limit the largest or newest process is killed. Files in a tmpfs "
	"do not count, and cpu, io and iops are errors",

	"Audit mode does not lift the rules on other processes, keyrings, the terminal or perf",

	"Events go to --audit and the summary, and not to the journal. They have no cgroup",

	"If run and the gate are killed at once, the command dies. What it has started lives on, "
	"and each checked call fails",

	"The priority of a group or a user cannot be set",
};
// NOLINTEND(bugprone-suspicious-missing-comma)
/* clang-format on */

static const char without_signal_scope[] =
	"Before Linux 6.12 the gate sends each signal for another process, so the receiver sees "
	"the gate's pid as the sender's";

void rootless_print_differences(FILE *out)
{
	for (size_t i = 0; i < ELEMENTS(on_every_host); i++)
		fprintf(out, "  - %s.\n", on_every_host[i]);
	if (landlock_abi() < LANDLOCK_ABI_SCOPES)
		fprintf(out, "  - %s.\n", without_signal_scope);
}
