/* SPDX-License-Identifier: GPL-2.0-only */
/* The decision behind every call on a file. It is that of bpf/fs/file_rule.c, by other means. */
#pragma once

#include "gate/resolve.h"
#include "match.h"

/* A file has such a name between the two steps of a rename: see entries.c. */
#define RESERVED_PREFIX ".cordon-move-"

struct file_request {
	/* One of these two. An entry that does not exist stands for the file that will be made
	 * there. */
	const struct file *file;
	const struct directory_entry *entry;

	enum access access;
	bool directory; /* of an entry: whether it is, or will be, a directory */
	int open_mode;  /* R_OK and W_OK of a descriptor that could do the same */
	bool opening;

	/* The results. */
	uint32_t refusal; /* the rule that refuses, or RULE_NONE */
	struct path_result result;
	bool in_scratch; /* only a scratch rule allows it */
	pid_t process;   /* whose directory in /proc it lies in, or 0 */
	char path[PATH_MAX + NAME_SIZE];
};

/*
 * A file's path and the table of mounts must be read with no directory renamed in between.
 * file_rule() holds this for reading, and a rename holds it for writing.
 */
extern pthread_rwlock_t paths_lock;

/* Notes which files the standard streams are. Call it before the gate opens anything. */
void file_rule_record_streams(void);

/* Whether the file was one of the standard streams when the sandbox started. */
bool file_is_stream(const struct statx *status);

/* Decides a request, and fills in its results. Logs nothing. */
void file_rule(struct file_request *request);

/* Logs request->refusal. Returns its negative errno, or 0 if the mode lets the operation through.
 */
int file_refuse(struct call *call, const struct file_request *request, enum op op);

/* file_rule(), and then file_refuse() if that is called for. */
int file_check(struct call *call, struct file_request *request, enum op op);
