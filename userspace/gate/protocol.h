/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What `run` and cordon-gate say to each other. They are always of one build, so none of this is a
 * stable format.
 */
#pragma once

#include "audit/event.h"
#include "gate/inode_set.h"
#include "policy/model/policy.h"
#include <limits.h>
#include <signal.h>

#define GATE_PROGRAM "cordon-gate"

/* The gate starts with these descriptors, and with the command's pid as its only argument. */
#define GATE_CONTROL_FD 3 /* a socket to `run` */
#define GATE_SECCOMP_FD 4 /* a socket to the command, and then the listener of its filter */

/* `run` and its watchdog both end the sandbox, so they use signals, which need no reply. */
#define GATE_SIGNAL_TERMINATE (SIGRTMAX - 1) /* send SIGTERM and SIGCONT to every process */
#define GATE_SIGNAL_KILL (SIGRTMAX - 2)      /* kill every process, and exit */

/* From this Landlock ABI on, the kernel keeps a sandbox's signals inside it. */
#define LANDLOCK_ABI_SCOPES 6

/* The first message from `run`. Each later one has new rules: the same, with GATE_FD_RULES alone.
 */
struct gate_setup {
	char id[ID_SIZE];
	enum mode mode;
	enum listen_mode listen;
	bool ephemeral;
	struct limits limits;
	char cgroup[512]; /* the directory of one that enforces those, or empty */
	struct layout layout;
	uint32_t rows;
};

/* The descriptors that come with the first message. */
enum {
	GATE_FD_RULES,   /* a memfd with the matcher's rows */
	GATE_FD_EVENTS,  /* a pipe for struct gate_event */
	GATE_FD_STATE,   /* a memfd with struct gate_state */
	GATE_FD_PROXY,   /* a socket by which the proxy takes connections */
	GATE_FD_CHECKED, /* a socket by which `run` is asked for checked writes, or any other file
	                  */
	GATE_FD_DNS,     /* the proxy's UDP sockets, of which there may be none, one or two */
};

enum gate_message_type {
	GATE_RULES_IN_FORCE, /* answers each gate_setup; the value is the command's pid */
	GATE_WAIT_STATUS,    /* the command has stopped or ended; the value is as from waitpid() */
};

struct gate_message {
	enum gate_message_type type;
	int value;
};

/* Memory that the gate writes, and that `run` can still read when the gate has gone. */
struct gate_state {
	uint64_t lost_events;
	uint64_t cpu_milliseconds, peak_memory;
	bool emptied;             /* the gate has seen the last process end */
	struct inode_set created; /* what the sandbox has made in its scratch directories */
};

enum gate_text {
	GATE_TEXT_COMM,
	GATE_TEXT_EXE,
	GATE_TEXT_PATH,
	GATE_TEXT_NEW_PATH,
	GATE_TEXT_DETAIL,
	GATE_TEXTS,
};

/* A longer text loses its beginning, so that an event fits into one atomic write to the pipe. */
#define GATE_TEXT_SIZE 960

/* In the pipe, this is followed by the texts. Each ends with a NUL, and is empty if absent. */
struct gate_event {
	struct event event; /* with NULL for each text */
	uint32_t texts_size;
};

_Static_assert(sizeof(struct gate_event) + 64 + (GATE_TEXTS - 1) * (size_t)GATE_TEXT_SIZE <=
                       PIPE_BUF,
               "an event is written in one piece");
