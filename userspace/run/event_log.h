/* SPDX-License-Identifier: GPL-2.0-only */
/* Where a run's events go: the audit file, the summary, and the callback of whoever started it. */
#pragma once

#include "audit/event_decoder.h"
#include "audit/summary.h"
#include "audit/writer.h"
#include "policy/resolve/rule_names.h"
#include "run/checked/server.h"
#include "run/result.h"
#include "run/run.h"

struct event_log {
	const struct run_options *options;
	const struct ruleset *ruleset;
	struct event_decoder decoder; /* events come in here */
	struct rule_names earlier;    /* for events that were under way during the last grant */
	struct log_file audit_file;
	struct audit_writer writer;
	struct summary summary;
	const struct checked_server *checked; /* NULL until it serves */
	struct refusal_list refusals;         /* for --result */
	uint64_t verdicts[VERDICTS], lost;    /* how many events there have been */
	const char *spawner;                  /* its path, until it has started */
	time_t started;
	bool limit_was_hit;
};

/* The log must not move afterwards. It takes events once event_log_open() has succeeded. */
void event_log_init(struct event_log *log, const struct plan *plan,
                    const struct run_options *options);

/* Takes a compiled plan. `audit_path` is absolute, or NULL. Logs its failures. */
int event_log_open(struct event_log *log, const struct plan *plan, const char *id,
                   const char *audit_path);

/* Remembers the names of the rules in force. Returns the rule base for those that replace them. */
uint32_t event_log_keep_rule_names(struct event_log *log);

/* Prints the summary to standard error, and says if events could not be written. */
void event_log_print(const struct event_log *log, int status);

void event_log_clear(struct event_log *log);
