/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * cordon-spawner starts the commands of `cordon exec`. It is a process of the sandbox, so they
 * inherit all of its confinement.
 *
 * For each command, `run` makes a socket pair. It sends one end to the spawner, and the other to
 * `cordon exec`. The spawner forks a monitor, which reads a spawn_request there, starts the command
 * as its child, and reports what becomes of it.
 *
 * The sandbox can trace the spawner and the monitors, and make them say anything. So they are given
 * nothing that the command is not given, and nobody outside trusts what they send.
 */
#pragma once

#include <stdint.h>
#include <sys/ioctl.h>
#include <termios.h>

#define SPAWNER_PROGRAM "cordon-spawner"

/* The spawner's standard input is its socket to `run`. Each message there has one descriptor. */
#define SPAWNER_SOCKET 0

#define STANDARD_STREAMS 3

enum stream_kind {
	STREAM_CLOSED,
	STREAM_PASSED,   /* it is the request's next descriptor */
	STREAM_TERMINAL, /* it is the pseudo-terminal that the monitor makes */
};

/*
 * The first descriptor of a request is a file of NUL-terminated texts: the directory, the
 * arguments, and then the variables to set. The passed streams follow.
 */
struct spawn_request {
	uint32_t arguments, variables; /* how many of each */
	uint32_t umask;
	uint64_t ignored_signals; /* bit N - 1 stands for signal N */
	uint8_t streams[STANDARD_STREAMS];
	uint8_t has_terminal, in_foreground;
	struct termios terminal;
	struct winsize window;
};

enum spawn_message_type {
	/* From the monitor. */
	SPAWN_TERMINAL, /* with the master of the pseudo-terminal */
	SPAWN_FAILED,   /* nothing was started; the value is an errno */
	SPAWN_STOPPED,  /* the value is the signal */
	SPAWN_CONTINUED,
	SPAWN_EXITED, /* the value is a status as a shell gives it */

	/* To the monitor. If the socket is closed before SPAWN_DONE, it does as for SPAWN_KILL.
	 */
	SPAWN_SIGNAL,       /* for the command; the value is the signal */
	SPAWN_SIGNAL_GROUP, /* for its process group */
	SPAWN_CONTINUE,     /* the value says whether in the foreground */
	SPAWN_RESIZE,       /* the value is the terminal's rows << 16 | its columns */
	SPAWN_KILL,         /* the command and all that it has started */
	SPAWN_DONE,         /* with pipes that background processes may still write to */
};

struct spawn_message {
	uint32_t type;
	int32_t value;
	uint64_t cpu_milliseconds, peak_memory; /* of SPAWN_EXITED */
};
