/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * An ephemeral run sees each writable directory through overlayfs, in a mount namespace of its
 * own. `run` plans the overlays, its child mounts them and sends their descriptors back, by
 * which `run` reads the changes. These functions log their
 * failures.
 */
#pragma once

#include "host/plan.h"
#include <time.h>

/* This directory lies beside the upper layers. */
#define SNAPSHOTS "snapshots"

enum overlay_kind {
	OVERLAY_WRITABLE, /* a directory that the policy lets the command write */
	OVERLAY_SCRATCH,  /* a scratch directory, which gets an empty tmpfs if overlayfs refuses */
	OVERLAY_SUBMOUNT, /* a mount beneath one of those, which the outer overlay would hide */
};

struct overlay {
	char *path;
	enum overlay_kind kind;
	int upper, merged; /* negative if no overlay was mounted */
};

struct overlays {
	VEC(struct overlay) list; /* the outermost first */
	const char *directory;    /* the working directory */
	uint64_t size;            /* the most that the changes may take */
	char *on_disk;            /* where they are kept, if not in memory */
	struct timespec since;    /* when the run began */
	int layers; /* the directory that holds the upper layers, if has_layers is set */
	bool has_layers;

	/* These two are valid if `directory` is set. baseline.h explains the notes. */
	int notes;
	int first_index; /* git's index as it was at the start, with O_PATH; or negative */
};

/* Decides which directories get an overlay. Clear *ret even if this fails. */
int overlays_plan(struct plan *plan, const char *id, struct overlays *ret);

/* In the child: enters new namespaces, mounts the overlays, and sends their descriptors. */
int overlays_mount(struct overlays *overlays, int channel);

/* In `run`: receives those descriptors. Returns -ECHILD, with no message, if the child failed. */
int overlays_receive(struct overlays *overlays, int channel);

/* Returns the innermost overlay that covers a path, or NULL. */
const struct overlay *overlay_of(const struct overlays *overlays, const char *path);

/* Closes all descriptors but the overlays', the listed ones and the standard streams. Does not log.
 */
int overlays_close_other_fds(const struct overlays *overlays, const int *keep, size_t count);

/* Writes the project's changes to `file` as a patch, and any commits to a bundle beside it. */
void overlays_export(const struct overlays *overlays, const struct plan *plan, const char *id,
                     const char *file, bool quiet);

/* Returns whether the changes have used up the space that they may take. */
bool overlays_are_too_large(const struct overlays *overlays);

/* Returns false if the changes are on a disk, and another copy of them would make them too large.
 */
bool overlays_have_room_for_snapshot(const struct overlays *overlays);

/* Discards the changes, and frees everything. */
void overlays_clear(struct overlays *overlays, const struct user *user);
