/* SPDX-License-Identifier: GPL-2.0-only */
/* Reads the daemon's directory of policies. */
#pragma once

#include "abi.h"
#include "daemon/exemptions.h"
#include "host/plan.h"
#include "host/proxy_process.h"
#include "policy/resolve/rule_names.h"

struct daemon;

/* A pending_policy has been read, and is not yet in force. attached.c fills in all after `plan`. */
struct pending_policy {
	char name[CGROUP_NAME_SIZE];
	struct plan *plan; /* NULL if the file is invalid */
	struct attachment *attachment;
	bool shares_written;    /* plan->written is a shallow copy of the attachment's */
	bool keeps_proxy;       /* the running proxy, if there is one, already has its rules */
	struct proxy proxy;     /* if it has none that runs */
	struct proxy successor; /* if the running one is to be replaced */
	struct sandbox_config config;
	uids exempt;
	struct rule_names rule_names;
};

#define PENDING_POLICY_NONE                                                                        \
	{                                                                                          \
		.proxy = PROXY_NONE, .successor = PROXY_NONE                                       \
	}

typedef VEC(struct pending_policy) pending_policies;

/*
 * Appends an entry for each file, sorted by name, and logs what is wrong with each. Fails only if
 * the directory cannot be read.
 */
int policy_directory_read(const struct daemon *daemon, pending_policies *out);

/* Orders two pending policies by name, for qsort(). */
int pending_policies_compare(const void *a, const void *b);

/* Frees the list, and whatever attached_publish() has not taken from it. */
void pending_policies_clear(pending_policies *list);

/* Frees a plan that is on the heap, or NULL. */
void plan_free(struct plan *plan);
