/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What an ephemeral sandbox has changed in its project: files, references and commits. `diff`,
 * `apply` and --export all start from this list, so they agree. The sandbox's files are hostile, so
 * these functions run with no more than its user's rights. They log their failures.
 */
#pragma once

#include "run/ephemeral/baseline.h"
#include "run/ephemeral/private_git.h"

/* git applies no larger patch, and a sparse file costs the sandbox nothing. */
#define MAX_FILE_SIZE (1 << 30)

#define MAX_REFLOG (256 << 20)

/* A file or a link that differs. Either side may be absent, a directory or a special file. */
struct change {
	char *path; /* absolute */
	struct stat host, sandbox;
	bool conflict; /* the host has changed it too */
};

/* A branch, a tag or HEAD that the sandbox has made or moved. */
struct ref_change {
	char *name, *path;
	char *old, *new; /* as the file holds them; `old` may be NULL */
	struct stat host;
	bool conflict;
};

enum omission_reason {
	OMITTED_IGNORED,
	OMITTED_OUTSIDE,
	OMITTED_LOCKED,
	OMITTED_GIT_FILE,
	OMITTED_REPOSITORY,
	OMITTED_SPECIAL,
	OMITTED_REF,
	OMITTED_COMMITS,
	OMITTED_UNREADABLE,
	OMISSION_REASONS,
};

/* Something that the sandbox has changed, and that does not reach the host. */
struct omission {
	char *name;
	enum omission_reason reason;
};

struct changes {
	const struct plan *plan;
	const struct overlays *overlays;
	const char *id;
	strings selected; /* absolute paths; if there are any, the others and the commits stay */
	struct baseline baseline;

	VEC(struct change) files;    /* a removal comes before whatever takes its place */
	strings removed_directories; /* the deepest first */
	VEC(struct omission) omissions;

	/* These are set if the project is a repository. */
	struct private_git git;
	char *own_git; /* the directory with this worktree's HEAD and index */
	bool git_has_failed;
	VEC(struct ref_change) refs;
	char *revisions;           /* for git: the new values, and the host's to leave out */
	strings commits;           /* an abbreviated id and the subject of each, the latest first */
	char *old_head, *new_head; /* the commits that the worktree is at, or NULL */
	strings skipped; /* the locked files that differ between those, and that git is told to skip
	                  */
	strings untracked; /* the names that `old_head` has, and `new_head` lacks */
	bool has_new_stash;
	struct stat index; /* the host's, when it was copied */
};

/* Fills in all but the first five members. Clear the struct even if this fails. */
int changes_find(struct changes *changes);

/* Notes an omission. A path is named from the top of the project, if it lies there. */
void changes_omit(struct changes *changes, const char *name, enum omission_reason reason);

/* Returns a path from the top of the project, or as it is if it lies elsewhere. */
const char *changes_name(const struct changes *changes, const char *path);

/* Whether the policy lets the sandbox make the change. In audit mode, it can all the same. */
bool change_is_allowed(const struct changes *changes, const struct change *change);

/* Returns the mode that git would give the file, or 0 if git would not keep it. */
unsigned git_mode(const struct stat *status);

void changes_clear(struct changes *changes);
