/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Checked writes. To a back end, a path in files.checked is simply read-only. But before it refuses
 * a change there, `run` is asked whether the change is harmless, and if so makes it itself.
 *
 * The side that asks receives the sandbox's calls by seccomp notification: see client.h. The side
 * that decides is in run/checked/. It trusts no part of a request, so whatever goes wrong before it
 * can only lead to a refusal.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

/*
 * git writes a checked file through a memfd with this number. The seccomp filters stop close() and
 * fstat() for this one descriptor, so the file is in place before git goes on.
 */
#define CHECKED_FD 1001

/* `run`'s first message is a list of names, each with a NUL. An empty one stands for any. */
#define CHECKED_NAMES_SIZE 2048

/* If the list starts with this, `run` wants CHECKED_COPY_UP. */
#define CHECKED_OVERLAYS "/"

enum checked_op {
	CHECKED_RENAME, /* from `source`, in the same directory */
	CHECKED_LINK,   /* likewise */
	CHECKED_UNLINK,
	CHECKED_MKDIR,
	CHECKED_RMDIR,
	CHECKED_SYMLINK, /* to `source`, which is empty if the target is longer */
	CHECKED_CHMOD,
	CHECKED_OPEN,    /* may the caller have a memfd in place of the file? */
	CHECKED_WRITE,   /* comes with that memfd, which is complete */
	CHECKED_COPY_UP, /* git is about to rename this directory */
};

static inline bool checked_op_has_source(enum checked_op op)
{
	return op == CHECKED_RENAME || op == CHECKED_LINK;
}

struct checked_request {
	enum checked_op op;
	mode_t mode;
	pid_t pid;
	bool by_git;            /* a convenience, as any program can be called git */
	bool by_unknown;        /* under gVisor, where by_git is a guess */
	bool by_install_script; /* a package manager runs the caller */
	dev_t device;           /* of the directory, as the caller sees it */
	ino_t inode;
	char source[NAME_MAX + 1], name[NAME_MAX + 1];
	char directory[PATH_MAX];
};

/* This result leaves the call to the back end. */
#define CHECKED_PASS 1

struct checked_reply {
	int result;       /* 0 if the call is done, a negative errno, or CHECKED_PASS */
	bool wants_index; /* from now on, also ask before a rename to `index` */
};
