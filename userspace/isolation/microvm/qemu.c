// SPDX-License-Identifier: GPL-2.0-only
/*
 * QEMU's microvm machine. A guest is saved by a migration that leaves the memory out, since that is
 * a file already.
 */

#include "isolation/microvm/vmm.h"

#include "base/file.h"
#include "base/message.h"
#include "isolation/init/boot.h"
#include "isolation/init/network.h"
#include "isolation/link/settings.h"
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>

#define SILENCE_MS 120000
#define CALIBRATION_US 20000
#define MAX_CONSOLE_LINES 20

/* Init gets the last word as its argument. A reboot or a panic ends QEMU at once. */
#define KERNEL_ARGUMENTS                                                                           \
	"console=ttyS0 quiet loglevel=1 panic=-1 reboot=t no_timer_check cryptomgr.notests "       \
	"audit=0 swiotlb=noforce pci=off i8042.noaux i8042.nokbd -- microvm"

/*
 * Before version 8.0, QEMU's emulation of cmpxchg16b can fill EFLAGS with an earlier operand. The
 * kernel's allocator uses that instruction, and an interrupt right after it then ends in a panic.
 * The kernel therefore goes without it; programs still have it.
 */
#define EMULATED_KERNEL_ARGUMENTS "clearcpuid=cx16 tsc=reliable " KERNEL_ARGUMENTS

#define QMP_PREPARE                                                                                \
	"{'execute': 'qmp_capabilities'}"                                                          \
	"{'execute': 'migrate-set-capabilities', 'arguments': {'capabilities': ["                  \
	"{'capability': 'x-ignore-shared', 'state': true}, {'capability': 'events', 'state': "     \
	"true}]}}"
#define QMP_TAKE_FD "{'execute': 'getfd', 'arguments': {'fdname': 'state'}}"
#define QMP_SAVE "{'execute': 'migrate', 'arguments': {'uri': 'fd:state'}}"
#define QMP_RESTORE "{'execute': 'migrate-incoming', 'arguments': {'uri': 'fd:%d'}}"

/* The descriptors that the command line names. */
struct machine_fds {
	int memory, link, files, control;
};

/* Adds words that are separated by spaces, and so none that holds a path. */
static _printf_(2, 3) void add_words(strings *words, const char *format, ...)
{
	_cleanup_free_ char *text = NULL;
	va_list arguments;
	char *rest;

	va_start(arguments, format);
	text = xvformat(format, arguments);
	va_end(arguments);
	rest = text;
	for (const char *word; (word = strsep(&rest, " "));)
		vec_push(words, xstrdup(word));
}

static void add_machine(strings *words, const struct machine *machine,
                        const struct machine_fds *fds, bool has_network)
{
	vec_push(words, xstrdup(machine->program));
	add_words(words, "-nodefaults -no-user-config -display none -no-reboot");
	add_words(words, "-sandbox on,obsolete=deny,elevateprivileges=deny,spawn=deny");
	add_words(words,
	          "-machine microvm,memory-backend=memory,x-option-roms=off -bios qboot.rom");
	add_words(words, machine->has_kvm ? "-accel kvm -cpu host"
	                                  : "-accel tcg,tb-size=128 -cpu Nehalem-v1");
	add_words(words, "-smp %u -m %lluB", machine->cpus, (unsigned long long)machine->memory);
	add_words(words,
	          "-object "
	          "memory-backend-file,id=memory,share=on,size=%llu,mem-path=/proc/self/fd/%d",
	          (unsigned long long)machine->memory, fds->memory);
	add_words(
		words,
		"-chardev file,id=console,path=/proc/self/fd/2,append=on -serial chardev:console");
	add_words(words, "-chardev socket,id=control,fd=%d -mon control,mode=control",
	          fds->control);
	add_words(words,
	          "-global virtio-mmio.force-legacy=off -device virtio-serial-device,max_ports=3");
	add_words(words, "-chardev socket,id=link,fd=%d -device virtserialport,chardev=link,nr=%d",
	          fds->link, PORT_LINK);
	add_words(words,
	          "-chardev socket,id=files,fd=%d -device virtserialport,chardev=files,nr=%d",
	          fds->files, PORT_FILES);
	add_words(words,
	          "-netdev user,id=network,restrict=%s,net=" GUEST_NETWORK ",host=" GUEST_GATEWAY
	          ",dhcpstart=" GUEST_ADDRESS ",dns=192.0.0.3,ipv6-net=" GUEST_NETWORK_6
	          " -device virtio-net-device,netdev=network",
	          has_network ? "off" : "on");
}

char *vmm_describe(const struct machine *machine)
{
	_cleanup_(strings_clear) strings words = {};
	char *text = xstrdup(machine->has_kvm ? KERNEL_ARGUMENTS : EMULATED_KERNEL_ARGUMENTS);

	add_machine(&words, machine, &(struct machine_fds){}, false);
	for_each(word, &words)
		replace(&text, xformat("%s %s", text, *word));
	return text;
}

void vmm_add_restore(const struct machine *machine, strings *settings)
{
	const struct machine_fds fds = {.memory = SHIM_MEMORY_FD,
	                                .link = RUNTIME_LINK_FD,
	                                .files = RUNTIME_FILES_FD,
	                                .control = RUNTIME_CONTROL_FD};
	_cleanup_(strings_clear) strings words = {};

	add_machine(&words, machine, &fds, true);
	add_words(&words, "-incoming defer");
	for_each(word, &words)
		settings_add(settings, SET_ARGUMENT, "%s", *word);
	settings_add(settings, SET_CONTROL, QMP_PREPARE QMP_RESTORE, SHIM_STATE_FD);
}

/* Reads until `wanted` or `unwanted` has come, and keeps all in *text. Returns whether it is the
 * first. */
static bool await_text(int fd, const char *wanted, const char *unwanted, char **text)
{
	while (!strstr(*text, wanted) && !strstr(*text, unwanted)) {
		char bytes[4096];
		ssize_t size = poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, SILENCE_MS) > 0
		                       ? read(fd, bytes, sizeof(bytes))
		                       : 0;

		if (size <= 0)
			return false;
		replace(text, xformat("%s%.*s", *text, (int)size, bytes));
	}
	return !strstr(*text, unwanted);
}

static int fail_with_output(const struct machine *machine, const char *what, char *output)
{
	int lines = 0;

	log_notice("%s could not %s a guest:", machine->program, what);
	for (const char *line; lines < MAX_CONSOLE_LINES && (line = strsep(&output, "\r\n"));) {
		if (*line)
			log_notice("  %s", startswith(line, "cordon: ") ?: line);
		lines += !!*line;
	}
	return log_error(EIO, VMM_ADVICE ", and Linux 6.1 or later for the guest");
}

static int save(const struct machine *machine, int console, int control, int state)
{
	_cleanup_free_ char *output = xstrdup(""), *replies = xstrdup("");

	if (!await_text(console, INIT_BOOTED, "Kernel panic", &output))
		return fail_with_output(machine, "boot", output);
	if (message_send(control, QMP_PREPARE, strlen(QMP_PREPARE), NULL, 0, 0) < 0 ||
	    message_send(control, QMP_TAKE_FD, strlen(QMP_TAKE_FD), &state, 1, 0) < 0 ||
	    message_send(control, QMP_SAVE, strlen(QMP_SAVE), NULL, 0, 0) < 0 ||
	    !await_text(control, "\"completed\"", "\"error\"", &replies))
		return fail_with_output(machine, "save", replies);
	return 0;
}

/*
 * An emulated guest reads the host's time stamp counter. It cannot learn that counter's rate on a
 * busy host, and then hangs.
 */
static unsigned long long measure_tsc_khz(void)
{
#ifdef __x86_64__
	struct timespec start, end;
	unsigned long long ticks;

	clock_gettime(CLOCK_MONOTONIC_RAW, &start);
	ticks = __builtin_ia32_rdtsc();
	usleep(CALIBRATION_US);
	ticks = __builtin_ia32_rdtsc() - ticks;
	clock_gettime(CLOCK_MONOTONIC_RAW, &end);
	return ticks * 1000000 /
	       ((end.tv_sec - start.tv_sec) * 1000000000 + end.tv_nsec - start.tv_nsec);
#else
	return 0;
#endif
}

/* `sockets` are the link, the files and the control socket. */
static _Noreturn void become_qemu(const struct machine *machine, const char *kernel, int initramfs,
                                  int memory, const int sockets[3], int console)
{
	const int inherited[] = {initramfs, memory, sockets[0], sockets[1], sockets[2]};
	strings words = {};

	add_machine(&words, machine,
	            &(struct machine_fds){.memory = memory,
	                                  .link = sockets[0],
	                                  .files = sockets[1],
	                                  .control = sockets[2]},
	            false);
	add_words(&words, "-initrd /proc/self/fd/%d -kernel", initramfs);
	vec_push(&words, xstrdup(kernel));
	add_words(&words, "-append");
	vec_push(&words, machine->has_kvm ? xstrdup(KERNEL_ARGUMENTS)
	                                  : xformat("tsc_early_khz=%llu " EMULATED_KERNEL_ARGUMENTS,
	                                            measure_tsc_khz()));
	vec_push(&words, NULL);
	for (size_t i = 0; i < ELEMENTS(inherited); i++)
		fcntl(inherited[i], F_SETFD, 0);
	fds_detach_streams(STDOUT_FILENO);
	dup2(console, STDERR_FILENO);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	/* QEMU looks for its firmware in the working directory first. */
	if (chdir("/") == 0)
		execve(machine->program, words.items, (char *[]){NULL});
	log_message(errno, "%m");
	_exit(EXIT_CORDON);
}

int vmm_boot_and_save(const struct machine *machine, const char *kernel, int initramfs,
                      const struct saved_guest *guest)
{
	_cleanup_(ancillary_data_clear) struct ancillary_data ours = {}, theirs = {};
	pid_t pid;
	int r;

	for (int i = 0; i < 4; i++) {
		int ends[2];

		if (i == 3 ? pipe2(ends, O_CLOEXEC) < 0
		           : socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
			return log_error(errno, "cannot make a socket: %m");
		ours.fds[ours.count++] = ends[0];
		theirs.fds[theirs.count++] = ends[1];
	}
	pid = fork();
	if (pid < 0)
		return log_error(errno, "cannot fork: %m");
	if (!pid)
		become_qemu(machine, kernel, initramfs, guest->memory, theirs.fds, theirs.fds[3]);
	ancillary_data_clear(&theirs);
	r = save(machine, ours.fds[3], ours.fds[2], guest->state);
	kill(pid, SIGKILL);
	waitpid(pid, NULL, 0);
	return r;
}
