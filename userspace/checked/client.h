/* SPDX-License-Identifier: GPL-2.0-only */
/* Turns a sandbox's system calls into requests for checked writes. Nothing here logs. */
#pragma once

#include "checked/protocol.h"
#include <linux/seccomp.h>
#include <pthread.h>

#define MAX_STAGED_FILES 32

/* A memfd that git is writing. */
struct staged_file {
	int memfd;
	bool is_exclusive;               /* it was opened with O_EXCL */
	struct checked_request *request; /* NULL if this slot is free */
};

struct checked_client {
	int socket;   /* to `run` */
	int listener; /* of the seccomp filter */
	char names[CHECKED_NAMES_SIZE];
	size_t names_size;

	/* May be NULL. Says whether `run`'s rules are the only ones that bind a thread. */
	bool (*serves)(const struct checked_client *client, pid_t tid);

	bool leaves_stat; /* the back end answers a stat() that is to succeed, as it may hide files
	                   */

	pthread_mutex_t lock; /* for the socket, and the members below */
	_Atomic bool wants_index;
	struct staged_file staged[MAX_STAGED_FILES];
	size_t next_staged;
};

/* Takes `run`'s first message, which must have been sent. The descriptors stay the caller's. */
int checked_client_init(struct checked_client *client, int socket, int listener);

/* Returns true if it has answered the call. Otherwise the back end decides as usual. */
bool checked_client_serve(struct checked_client *client, const struct seccomp_notif *call);
