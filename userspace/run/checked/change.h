/* SPDX-License-Identifier: GPL-2.0-only */
/* Decides on one request by the kind of file that it is about, and makes the change. Nothing here
 * logs. */
#pragma once

#include "checked/protocol.h"
#include "run/checked/server.h"

struct change {
	struct checked_server *server;
	const struct checked_request *request;
	const struct target *target;
	int memfd; /* of CHECKED_WRITE */

	char *reason;    /* set with -EPERM */
	bool is_dropped; /* it is refused, but the caller is to be told that it was made */
};

/* For a checked path. Returns 0, a negative errno, or CHECKED_PASS if no such change is ever made.
 */
int change_make(struct change *change);

/* For a path that no rule restricts: notes new repositories, and keeps held files out of commits.
 */
void change_observe(struct change *change);

/* For a restricted path, when the back end is about to refuse. */
void change_note_refusal(const struct change *change);

void change_clear(struct change *change);
