/* SPDX-License-Identifier: GPL-2.0-only */
/* Turns a sandbox's system calls into requests for checked writes. Nothing here logs. */
#pragma once

#include "checked/protocol.h"
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdint.h>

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

/* The rest serves gofer.c too. This reads a string from a thread's memory. */
bool checked_read_text(pid_t tid, uint64_t address, char ret[PATH_MAX]);

/*
 * Whether the call still waits. If not, what has been read of the caller must not be used. Its id
 * may have gone to a sibling that executes a denied program, which is about to be killed for that.
 */
bool checked_call_is_waiting(int listener, uint64_t id);

/* Whether a name in the path is one about which `run` wants to be asked. */
bool checked_client_lists(const struct checked_client *client, enum checked_op op,
                          const char *path);

/* Returns the result of `run`'s reply. `memfd` is negative except for CHECKED_WRITE. */
int checked_client_ask(struct checked_client *client, const struct checked_request *request,
                       int memfd);

/* From Linux 6.6, has the kernel wake the caller and whoever serves it on each other's CPU. */
void checked_listener_share_cpu(int listener);

/* Sends the response to a call. */
void checked_client_answer(const struct checked_client *client, struct seccomp_notif_resp response);
