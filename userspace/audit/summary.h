/* SPDX-License-Identifier: GPL-2.0-only */
/* What `run` tells its user at the end: what was refused, and the option that would allow it. */
#pragma once

#include "audit/refusal.h"

/* The resources that a run used. It is set only if the run hit a limit. */
struct usage {
	uint64_t milliseconds, cpu_milliseconds, peak_memory;
};

#define MAX_RECENT 10

struct summary {
	const struct ruleset *ruleset;
	struct policy quiet_policy; /* the quiet list, as a policy that denies it */
	struct ruleset quiet;
	strings search_domains;
	VEC(struct refusal) refusals;
	uint64_t others; /* refusals that did not fit in the list */
	uint64_t lost;
	struct refusal recent[MAX_RECENT]; /* the latest first */
	event_fn *on_refusal;              /* NULL, or is given each that enters `recent` */
	void *context;
	struct usage usage;
	bool audited;
	bool network_refused;
	strings dropped;    /* the names of variables that the command may miss */
	char *proxy_remedy; /* set if the caller's proxy was kept from the command */
};

/* Sets up a zeroed summary, which must not move afterwards. `resolv_conf` may be NULL. */
int summary_init(struct summary *summary, const struct ruleset *ruleset, const char *resolv_conf,
                 char **error);
void summary_clear(struct summary *summary);

/* Whether the event is a refusal that is neither under `quiet` nor routine. */
bool summary_is_reportable(const struct summary *summary, const struct event *event);

/* Whether a resolver built this name, which may be NULL, from a search domain and a known name. */
bool summary_is_search_domain_expansion(const struct summary *summary, const char *name);

/* Counts an event, if it is reportable. */
void summary_add(struct summary *summary, const struct event *event);

/* Prints the refusals with their advice, and the resources used. */
void summary_print(const struct summary *summary, FILE *out);

/* Prints which variables the command was not given. It is for a run that went wrong. */
void summary_print_environment(const struct summary *summary, FILE *out);

/* Works out the advice on the latest refusals. Call it before the ruleset is replaced. */
void summary_describe_recent(struct summary *summary);

/* Returns the latest refusals as text, for `cordon why` inside the sandbox. */
char *summary_explain(struct summary *summary, const char *id);

/* The same for those that no call has returned since they last happened. It may be empty. */
char *summary_explain_new(struct summary *summary, const char *id);

/* Returns the object that `cordon why --json` prints. */
json_t *summary_explain_json(struct summary *summary, const char *id);
