/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Changes many files of the host, all or none.
 *
 * New contents are first copied into a staging directory, so a full disk shows before anything has
 * changed. The list of steps then goes to a journal, where no sandbox can write. Each step moves
 * the old file into the staging directory, and the new one out of it. Removing the journal commits.
 * As long as it exists, transaction_recover() can undo the steps from what it finds on the disk.
 *
 * No symbolic link is followed. These functions log their failures.
 */
#pragma once

#include "run/ephemeral/baseline.h"

/* It lies at the top of the project, and of its repository, which may be on another file system. */
#define STAGING_DIRECTORY ".cordon-apply"

enum step_type {
	STEP_PUT,
	STEP_REMOVE,
	STEP_MAKE_DIRECTORY,
	STEP_REMOVE_DIRECTORY, /* if it is empty */
};

/* The journal holds this for each step, followed by the path and a NUL. */
struct step_record {
	enum step_type type;
	struct stat old, new; /* zeros if there is none */
};

struct step {
	struct step_record record;
	char *path;
};

struct transaction {
	const struct scope *scope;
	struct baseline *baseline;
	char *journal;
	int lock;
	int staging[2]; /* of the project, and of the repository */
	VEC(struct step) steps;
	json_t *planned; /* has each path that a step makes a directory or removes a file at */
};

/* Waits until no other transaction is open for this user. Clear it even if this fails. */
int transaction_open(struct transaction *transaction, const struct scope *scope,
                     struct baseline *baseline);

/* Undoes a transaction in the project that was cut short, and removes what it has left. */
int transaction_recover(struct transaction *transaction);

/*
 * These add steps. `old` is what is at the path now, and the commit fails if that has changed.
 * A file that replaces another gets its permissions, but for the executable bits.
 */
int transaction_put(struct transaction *transaction, const char *path, const struct stat *old,
                    int source, bool executable);
void transaction_remove(struct transaction *transaction, const char *path, const struct stat *old);
void transaction_remove_directory(struct transaction *transaction, const char *path);

/* Takes the steps in their order. After a failure, call transaction_recover(). */
int transaction_commit(struct transaction *transaction);

void transaction_clear(struct transaction *transaction);
