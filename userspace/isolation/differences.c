// SPDX-License-Identifier: GPL-2.0-only

#include "isolation/differences.h"

#include "isolation/microvm/microvm.h"

/* A test compares these with the manual. */
static const struct {
	const char *isolation; /* NULL for both */
	const char *text;
} rows[] = {
	/* clang-format off */
	{.isolation = NULL, .text =
	 "Pids, /proc, /sys, /dev, mounts, keys and IPC are the other kernel's own. The host's"
	 " are out of sight, so no attempt on them is logged. No device of the host's can be "
	 "used"},
	{.isolation = NULL, .text =
	 "An event names the program that made the call on the host, and not the command. No "
	 "exec is logged, and executing a denied file is logged as a read"},
	{.isolation = NULL, .text =
	 "A command's streams are pipes, or a terminal of its own. Its input is read ahead, so"
	 " what it leaves unread is lost. So is what other processes print after it has ended"},
	{.isolation = NULL, .text =
	 "The other kernel follows symbolic links itself. So a denied link may be followed, "
	 "and then only its target is checked"},
	{.isolation = NULL, .text =
	 "Files have no extended attributes, ACLs or flags, and O_TMPFILE fails. Their "
	 "device and inode numbers are not the host's"},
	{.isolation = NULL, .text =
	 "No descriptor or credential passes over a unix socket of the host's. The host cannot"
	 " count on reaching one inside"},
	{.isolation = NULL, .text =
	 "Watches and locks see only the sandbox's own processes"},
	{.isolation = NULL, .text =
	 "The other kernel counts towards the limits, and its start towards the time. memory "
	 "must be at least 512M and pids at least 128. A limit that it enforces itself is not "
	 "logged"},
	{.isolation = "gvisor", .text =
	 "The sandbox's user cannot be root"},
	{.isolation = "gvisor", .text =
	 "gVisor lacks some, such as those of io_uring, and cannot exchange two files. "
	 "That of Debian 13 cannot open /dev/tty, nor stop a background job that reads the "
	 "terminal. "
	 "A FIFO or unix socket that is made inside is not on the host, so no rule refuses it. "
	 "A refused chmod, chown, utime or truncate seems to succeed, though nothing changes"},
	{.isolation = "gvisor", .text =
	 "The host's abstract unix sockets are out of sight, and those for datagrams cannot be"
	 " used. A refused one gives ECONNREFUSED. TCP Fast Open does not wait for its "
	 "connection. Socket options that gVisor does not know seem to be set, and are not"},
	{.isolation = "gvisor", .text =
	 "What a file's mode refuses is refused inside, and not logged. Other users' files "
	 "appear to belong to nobody, and the user has no group but its own"},
	{.isolation = "gvisor", .text =
	 "What lies beneath a denied directory is refused as it is looked up, so any use of "
	 "it gives ENOENT and is logged as a read"},
	{.isolation = "gvisor", .text =
	 "What the host mounts after the start shows only if the mount above it is shared, as "
	 "systemd makes them all"},
	{.isolation = "gvisor", .text =
	 "cordon cannot tell git from other programs, so any can make git's checked writes. A "
	 "refused core.hooksPath always seems to be set, and another key never does. If a locked"
	 " file of 16 KiB or more is kept from a pulled version, git sees it as changed. git is "
	 "given core.checkStat=minimal, so it misses a change that keeps a file's size and the "
	 "second of its time"},
	{.isolation = "microvm", .text =
	 "Files are reached by their paths, of less than 4,096 bytes. So a working directory "
	 "or an O_PATH descriptor does not follow a move or removal by the host. What the host"
	 " changes shows at the next open, and in stat within 0.1 s. A change from file to "
	 "directory, or back, can take as long. No mapped page is shared with the host, and "
	 "hard links to one file share no lock or page"},
	{.isolation = "microvm", .text =
	 "A refused connection to another host gives ENETUNREACH and may be logged more than "
	 "once, one that is reset at once may give ECONNREFUSED, and a refused datagram is "
	 "dropped. The guest's own address is 192.0.0.15"},
	{.isolation = "microvm", .text =
	 "Only connect on a stream socket reaches the host's loopback and unix sockets; UDP "
	 "reaches the first at 192.0.0.2. A socket bound to loopback reaches no other host. "
	 "Only TCP servers are reached from the host. A port that the policy refuses or the "
	 "host has in use fails at listen. One below 1024 serves the guest alone"},
	/* clang-format on */
};

void isolation_print_differences(const char *name, FILE *out)
{
	if (streq(name, "host"))
		return;
	fprintf(out, "--isolation %s differs from the host's kernel in these ways:\n", name);
	for (size_t i = 0; i < ELEMENTS(rows); i++)
		if (streq(rows[i].isolation ?: name, name))
			fprintf(out, "  - %s.\n", rows[i].text);
	if (streq(name, "microvm") && !microvm_has_kvm())
		fputs("Here, " WITHOUT_KVM ".\n", out);
}
