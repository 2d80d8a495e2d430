/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Tells a process what the attached policies have refused it. Inside a sandbox of `run`, that `run`
 * is told at once. For other processes the latest refusals are kept, for `cordon why`.
 */
#pragma once

#include "audit/event.h"

struct call;
struct daemon;

/* The latest refusals of all attached policies, the oldest first. */
typedef VEC(struct recent_refusal {
	uint32_t uid;
	json_t *fields;
	const char *cgroup; /* it is in `fields` */
	char attached[CGROUP_NAME_SIZE];
}) recent_refusals;

/* Takes note of a refusal by the attached policy with this name. `fields` are the event's. */
void attached_refusals_add(struct daemon *daemon, const char *name, const struct event *event,
                           json_t *fields);

/* Serves VERB_WHY. It either replies, or logs and returns an error. */
int attached_refusals_serve(const struct call *call);
