/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include "match.h"
#include "stack.h"

enum placing {
	PLACE_LOST, /* too deep, too many mounts, out of memory, or never held still */
	PLACE_NONE, /* none of the host's mounts shows it */
	PLACE_FOUND,
};

struct inquiry {
	struct spot spot;     /* in: the dentry. Out: the host's mount behind the ruling */
	struct ruling ruling; /* out */
	__u8 access;
	bool directory;
};

/* Applies the sandbox's rules to every path at which the host can see a dentry. */
int place_judge(struct sandbox *sandbox, struct inquiry *inquiry);

/* The same for the name of an abstract socket. Returns the rule that lists it, or RULE_NONE. */
int place_judge_abstract(struct sandbox *sandbox, __u64 name, __u32 length);

/* aliases.c */

struct aliases {
	__u32 count; /* more than MAX_ALIASES if they do not fit */
	struct mount *mounts[MAX_ALIASES];
};

struct alias_search {
	struct mnt_namespace *ns;
	__u64 event; /* counts the changes to the namespace */
	struct dentry *dentry;
	struct aliases found;
	__s64 budget; /* steps left */

	struct super_block *sb;
	struct mount *parent;
	struct list_head *next;
	struct dentry *ancestor, *root;
	__u64 barrier;
	__u32 seen;
	bool narrow, done;
};

/* Finds the host's mounts that may show search->dentry. Fails if the host changed them meanwhile.
 */
int aliases_find(struct alias_search *search, __u64 namespace_id);
