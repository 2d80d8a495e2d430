/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Under gVisor, git's calls reach the host as those of runsc's file server, the gofer. This turns
 * them into requests for checked writes, in place of checked_client_serve(). As there, a wrong
 * guess can only lead to a refusal. Nothing here logs.
 */
#pragma once

#include "base/util.h"
#include "checked/client.h"

/* What the gofer believes that it has made itself. */
struct gofer_entry {
	dev_t device;
	ino_t inode;
	int memfd;
	struct checked_request *request; /* NULL unless the memfd waits to be written */
};

/* A zeroed one is ready for use by one thread. */
struct gofer {
	struct gofer_entry entries[MAX_STAGED_FILES];
	size_t next_entry;
	strings index_locks; /* the latest paths at which git has locked an index */
};

/* Returns true if it has answered the call. */
bool gofer_serve(struct gofer *gofer, struct checked_client *client,
                 const struct seccomp_notif *call);

void gofer_clear(struct gofer *gofer);
