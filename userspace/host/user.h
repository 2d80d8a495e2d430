/* SPDX-License-Identifier: GPL-2.0-only */
/* Looks up users, and switches to one. Nothing here logs. */
#pragma once

#include "base/util.h"
#include <sys/types.h>

struct user {
	uid_t uid;
	gid_t gid;
	char *name, *home;
	VEC(gid_t) groups;
};

/* Finds a user by name or number. NULL means the caller, or under sudo whoever invoked it. */
int user_find(const char *name, struct user *ret);
void user_clear(struct user *user);

/* Returns the user's name or, if there is no such user, the number. */
char *user_name_or_id(uid_t uid);

/* Appends every user's home, and a wildcard for each directory in which new homes are made. */
int homes_list(strings *out);

/* Becomes the user for good, with no capability left to regain, even if the user is root. */
int user_become(const struct user *user);

/*
 * Until user_access_end(), this thread opens and changes files with the user's rights. It is for
 * many small steps that keep their state in memory; run_as_user() is for all else. Only root
 * changes anything.
 */
int user_access_begin(const struct user *user);
void user_access_end(void);
