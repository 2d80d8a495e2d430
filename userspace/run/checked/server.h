/* SPDX-License-Identifier: GPL-2.0-only */
/* `run`'s side of checked writes, which checked/protocol.h explains. docs/git.md has the rules. */
#pragma once

#include "backend/backend.h"
#include "run/checked/tracked_files.h"

#define MAX_REASONS 16

/* Why a change was left to the back end to refuse. */
struct refusal_reason {
	char *path, *text;
};

struct checked_server {
	const struct plan *plan;
	struct backend_sandbox *sandbox;
	int socket; /* negative if the policy has nothing to check */
	int root;   /* the sandbox's / */
	struct timespec started;

	/* The rules less the checked ones, and the number at which the ruleset that they come from
	 * starts. */
	struct tables relaxed;
	uint32_t relaxed_base;

	struct tracked_files tracked;
	strings made;         /* the files in git directories that were created for the sandbox */
	strings repositories; /* the git directories that the sandbox has begun */
	strings rebase_commands; /* those that the user had at the start */
	strings notes;           /* what the summary says that the run did */
	struct refusal_reason reasons[MAX_REASONS];
	size_t next_reason;
};

#define CHECKED_SERVER_NONE                                                                        \
	{                                                                                          \
		.socket = -EBADF, .root = -EBADF                                                   \
	}

/* Sets sandbox->checked_socket, for the back end's start(). Logs. */
int checked_server_open(struct checked_server *server, const struct plan *plan,
                        struct backend_sandbox *sandbox);

/* Call this when the sandbox is set up, and before its command starts. Logs. */
int checked_server_start(struct checked_server *server);

/* Answers one request. */
void checked_server_serve(struct checked_server *server);

/* Returns why the change in a refusal's event was not made for the sandbox, or NULL. */
const char *checked_server_reason(const struct checked_server *server, const struct event *event);

/*
 * Call this once the sandbox is empty. It looks at the repositories that the sandbox leaves. With
 * `quiet` it skips the search of the project, which serves only checked_server_print().
 */
void checked_server_finish(struct checked_server *server, bool quiet);

/* Prints what the user should know before they use the project outside. */
void checked_server_print(const struct checked_server *server, FILE *out);

void checked_server_clear(struct checked_server *server);
