/* SPDX-License-Identifier: GPL-2.0-only */
/* The policies that the daemon attaches to cgroups. */
#pragma once

#include "daemon/event_pipeline.h"
#include "daemon/policy_directory.h"

#define KEPT_RULE_NAMES 64 /* the ring may be several reloads behind */

/* An attachment is one attached policy. Its index in daemon.attachments decides its two slots. */
struct attachment {
	char name[CGROUP_NAME_SIZE]; /* its file's; empty if the index is free */
	struct plan *plan; /* NULL if it was found in the kernel, and its file cannot be read */
	uids exempt;
	struct proxy proxy;
	unsigned proxy_revisions; /* how often the policy was published since the proxy started */
	unsigned proxy_restarts;  /* how often a proxy had died */
	struct proxy_listener proxy_listeners[MAX_LISTENERS];
	struct event_pipeline pipeline;
};

// NOLINTBEGIN(bugprone-macro-parentheses): `each` is being declared
#define for_each_attachment(each, daemon)                                                          \
	for (struct attachment *each = (daemon)->attachments;                                      \
	     (each) < (daemon)->attachments + MAX_ATTACHED; (each)++)
// NOLINTEND(bugprone-macro-parentheses)

/* Starts to log the events of the policies that an earlier daemon left in the kernel. */
void attached_adopt(struct daemon *daemon);

/* Handles a batch of each policy's events now, so that a reply takes the latest into account. */
void attached_dispatch(struct daemon *daemon);

/* Returns the policy of that name or, with NULL, any policy that is in force. Or returns NULL. */
const struct attachment *attached_find(const struct daemon *daemon, const char *name);

/* Returns whether the attachment holds a policy that the hooks read. */
bool attachment_is_in_force(const struct daemon *daemon, const struct attachment *attachment);

/* Returns whether it is a deny policy in force, and has no proxy that runs. */
bool attachment_lacks_proxy(const struct daemon *daemon, const struct attachment *attachment);

/*
 * The functions below log their failures. Policies that have been read or copied are compiled, and
 * then published. Compiling reads no attachment and changes nothing but the list, so another thread
 * may do it. Only attached_publish_again() may publish meanwhile.
 */

/* Lists the policies in force as they were written, so that they can be compiled again. */
int attached_copy(struct daemon *daemon, pending_policies *out);

/* Where the rule numbers of a policy's next revision start. */
struct rule_base {
	char name[CGROUP_NAME_SIZE];
	uint32_t base;
};

void attached_get_rule_bases(const struct daemon *daemon, struct rule_base ret[MAX_ATTACHED]);

int attached_compile(const struct daemon *daemon, const struct rule_base bases[MAX_ATTACHED],
                     pending_policies *list);

/* Atomically replaces all attached policies with these, and takes their plans. */
int attached_publish(struct daemon *daemon, pending_policies *list, bool force);

/*
 * These two try the first steps of attached_publish(), and change nothing that is in force. The
 * first chooses each policy's attachment, and enters the targets in the inactive bank.
 */
int attached_stage(struct daemon *daemon, pending_policies *list);
int attached_check_staged(const struct daemon *daemon, const pending_policies *list, bool force);

/* Publishes the policies in force again as they were compiled, with a proxy for each that lacks
 * one. */
int attached_publish_again(struct daemon *daemon);
