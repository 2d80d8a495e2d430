// SPDX-License-Identifier: GPL-2.0-only

#include "audit/summary.h"

#include "base/text.h"
#include "policy/resolve/decide.h"
#include "policy/resolve/pattern.h"
#include <inttypes.h>
#include <sys/stat.h>

#define MAX_KEPT 256
#define MAX_SHOWN 10
#define MAX_NAME_SHOWN 64

#define WHY_HEADING                                                                                \
	"The sandbox refused these, the latest first. A file that may not be read seems not\n"     \
	"to exist. Trying again, or by another way, will not help: do without, or tell the "       \
	"user.\n"
#define NOTHING_REFUSED "The sandbox has refused nothing. What failed, failed for another reason.\n"

static void read_search_domains(const char *resolv_conf, strings *out)
{
	_cleanup_free_ char *copy = xstrdup(resolv_conf);
	char *rest = copy, *line, *words, name[HOST_SIZE];

	while ((line = strsep(&rest, "\n"))) {
		const char *word = strtok_r(line, " \t", &words);

		if (!word || (!streq(word, "search") && !streq(word, "domain")))
			continue;
		while ((word = strtok_r(NULL, " \t", &words)))
			if (host_normalize(word, strlen(word), name))
				vec_push(out, xformat(".%s", name));
	}
}

int summary_init(struct summary *summary, const struct ruleset *ruleset, const char *resolv_conf,
                 char **error)
{
	summary->ruleset = ruleset;
	read_search_domains(resolv_conf ?: "", &summary->search_domains);
	for_each(entry, &ruleset->policy->lists[LIST_QUIET])
		policy_append(&summary->quiet_policy,
		              pattern_is_path(entry->text) ? PATH_DENY : LIST_BLOCK,
		              xstrdup(entry->text), entry->origin);
	return ruleset_compile(&summary->quiet_policy, ruleset->scope, &(struct network_facts){},
	                       &summary->quiet, error);
}

void summary_clear(struct summary *summary)
{
	for_each(refusal, &summary->refusals)
		refusal_clear(refusal);
	for (int i = 0; i < MAX_RECENT; i++)
		refusal_clear(&summary->recent[i]);
	free(summary->refusals.items);
	strings_clear(&summary->search_domains);
	strings_clear(&summary->dropped);
	free(summary->proxy_remedy);
	ruleset_clear(&summary->quiet);
	policy_clear(&summary->quiet_policy);
}

static bool is_listed_as_quiet(const struct ruleset *quiet, const struct event *event)
{
	struct cursor cursor;

	if (event->path && event->path[0] == '/' && event->op != OP_REQUEST)
		return tables_walk(&quiet->tables, event->path, true, &cursor) &&
		       cursor.rule[PATH_DENY];
	if (event->host)
		return names_check(&quiet->names, event->host, event->endpoint.port).rule !=
		       BUILTIN_UNLISTED;
	return event->has_endpoint &&
	       decide_address(quiet, &event->endpoint).rule != BUILTIN_UNLISTED;
}

/* Whether the event is something that libraries try as a matter of course, and do without. */
static bool is_routine(const struct event *event)
{
	if (event->op == OP_RESOLVE && event->host)
		return endswith(event->host, ".arpa");
	if (event->rule == BUILTIN_SOCKET && event->detail)
		return streq(event->detail, "netlink") || streq(event->detail, "mptcp");
	/* A local `git clone` copies the objects that it cannot link. */
	if (event->op == OP_LINK && event->path && event->new_path)
		return strstr(event->path, "/objects/") && strstr(event->new_path, "/objects/");
	/* ps looks into every process that it lists. */
	if (event->op == OP_PTRACE && event->detail)
		return streq(event->detail, "inspect");
	/* jps sends signal 0 to each JVM that it lists. */
	if (event->op == OP_SIGNAL && streq(event->actor.comm ?: "", "jps"))
		return true;
	/* `kill 0` also reaches cordon, which shares the command's process group. */
	return event->op == OP_SIGNAL && event->target_pid == (uint32_t)getpid();
}

/*
 * Whether the event is the start of sudo or its like. No sandbox honours the set-id bit, so the
 * program starts, finds that it is not root, and fails with no refusal by a back end.
 */
static bool is_attempt_to_switch_user(const struct event *event)
{
	static const char *const programs[] = {"sudo", "sudo-rs", "sudo.ws", "su",
	                                       "doas", "pkexec",  NULL};
	struct stat status;

	return event->op == OP_EXEC && event->verdict == VERDICT_ALLOW && event->path &&
	       text_index(basename(event->path), programs) >= 0 &&
	       stat(event->path, &status) == 0 && (status.st_mode & S_ISUID) &&
	       status.st_uid != event->actor.uid;
}

static void add_recent(struct summary *summary, const struct event *event, const char *action)
{
	struct refusal *recent = summary->recent;
	int at = 0;

	while (at < MAX_RECENT - 1 && recent[at].action && !streq(recent[at].action, action))
		at++;
	refusal_clear(&recent[at]);
	memmove(recent + 1, recent, at * sizeof(*recent));
	recent[0] = refusal_of(event, action);
}

bool summary_is_reportable(const struct summary *summary, const struct event *event)
{
	return event->verdict >= VERDICT_DENY && !is_routine(event) &&
	       !is_listed_as_quiet(&summary->quiet, event);
}

void summary_add(struct summary *summary, const struct event *event)
{
	_cleanup_free_ char *action = NULL;
	struct event as_refusal;

	if (is_attempt_to_switch_user(event)) {
		as_refusal = *event;
		as_refusal.verdict = VERDICT_DENY;
		as_refusal.rule = BUILTIN_ROOT;
		as_refusal.detail = "set-id program";
		event = &as_refusal;
	}
	if (event->op == OP_LOST)
		summary->lost += event->count;
	if (!summary_is_reportable(summary, event))
		return;
	summary->audited |= event->verdict == VERDICT_WOULD_DENY;
	summary->network_refused |= event->host || event->has_endpoint;
	action = event_action(event);
	if (event->verdict == VERDICT_DENY)
		add_recent(summary, event, action);
	if (event->verdict == VERDICT_DENY && summary->on_refusal)
		summary->on_refusal(event, summary->context);
	for_each(refusal, &summary->refusals) {
		if (streq(refusal->action, action)) {
			refusal->count++;
			return;
		}
	}
	if (summary->refusals.count >= MAX_KEPT && event->op != OP_LIMIT) {
		summary->others++;
		return;
	}
	vec_push(&summary->refusals, refusal_of(event, action));
	refusal_describe(&summary->refusals.items[summary->refusals.count - 1], summary->ruleset);
}

bool summary_is_search_domain_expansion(const struct summary *summary, const char *name)
{
	if (!name)
		return false;
	for_each(domain, &summary->search_domains) {
		_cleanup_free_ char *stem = NULL;

		if (!endswith(name, *domain))
			continue;
		stem = xstrndup(name, strlen(name) - strlen(*domain));
		if (names_check(&summary->ruleset->names, stem, 0).allowed)
			return true;
		for_each(other, &summary->refusals)
			if (streq(refusal_lookup(other) ?: "", stem) && strchr(stem, '.'))
				return true;
	}
	return false;
}

void summary_print(const struct summary *summary, FILE *out)
{
	uint64_t others = summary->others;
	unsigned shown = 0;

	for_each(refusal, &summary->refusals) {
		if (summary_is_search_domain_expansion(summary, refusal_lookup(refusal)))
			continue;
		if (shown >= MAX_SHOWN && !startswith(refusal->action, op_names[OP_LIMIT])) {
			others += refusal->count;
			continue;
		}
		if (!shown++)
			fprintf(out, "cordon: %s:\n",
			        summary->audited ? "would have refused" : "refused");
		fprintf(out, "  %s", refusal->action);
		/* One lookup is several queries, so their number says little. */
		if (refusal->count > 1 && !refusal_lookup(refusal))
			fprintf(out, " (%" PRIu64 " times)", refusal->count);
		fprintf(out, "\n      %s\n", refusal->advice);
	}
	if (others)
		fprintf(out, "  and %" PRIu64 " more; --audit FILE records them all\n", others);
	if (summary->lost)
		fprintf(out, "cordon: %" PRIu64 " events came too fast to record\n", summary->lost);
	if (!summary->usage.milliseconds)
		return;
	fprintf(out, "cordon: ran for %.1f s, and used %.1f s of CPU",
	        (double)summary->usage.milliseconds / 1000,
	        (double)summary->usage.cpu_milliseconds / 1000);
	if (summary->usage.peak_memory)
		fprintf(out, " and at most %.1f MiB of memory",
		        (double)summary->usage.peak_memory / (1 << 20));
	fputc('\n', out);
}

/* Describes the variables that were dropped. Each paragraph starts with `prefix`. */
static char *describe_environment(const struct summary *summary, const char *prefix)
{
	const struct policy *policy = summary->ruleset->policy;
	const strings *dropped = &summary->dropped;
	char *text = xstrdup("");

	if (dropped->count)
		replace(&text, xformat("%sdropped from the environment:", prefix));
	for (size_t i = 0; i < dropped->count && i < MAX_SHOWN; i++) {
		_cleanup_free_ char *name = xstrndup(dropped->items[i], MAX_NAME_SHOWN);

		replace(&name, text_printable(name));
		replace(&text, xformat("%s%s %s", text, i ? "," : "", name));
	}
	if (dropped->count > MAX_SHOWN)
		replace(&text, xformat("%s and %zu more", text, dropped->count - MAX_SHOWN));
	if (dropped->count)
		replace(&text,
		        xformat("%s\n      to pass one on, list it under env.keep in a policy\n",
		                text));
	if (summary->proxy_remedy && (summary->network_refused || policy->lists[LIST_ALLOW].count ||
	                              policy->credentials.count))
		replace(&text, xformat("%s%sthe proxy variables were dropped, as a sandbox could "
		                       "reach any host through the proxy\n"
		                       "      if this network needs it, %s\n",
		                       text, prefix, summary->proxy_remedy));
	return text;
}

void summary_print_environment(const struct summary *summary, FILE *out)
{
	_cleanup_free_ char *text = describe_environment(summary, "cordon: ");

	fputs(text, out);
}

void summary_describe_recent(struct summary *summary)
{
	for (int i = 0; i < MAX_RECENT && summary->recent[i].action; i++)
		refusal_describe(&summary->recent[i], summary->ruleset);
}

/* Returns the advice as the sandbox is to read it: with the command that its user has to type. */
static char *advice_for_sandbox(const struct summary *summary, const struct refusal *refusal,
                                const char *id)
{
	_cleanup_free_ char *options = remedy_options(&refusal->remedy);
	_cleanup_free_ char *ending = xformat(ADVICE_BEFORE_OPTIONS "%s", options);

	if (refusal_is_granted(refusal, summary->ruleset))
		return xstrdup("the user has allowed it since; try again");
	if (!*options || !endswith(refusal->advice, ending))
		return xstrdup(refusal->advice);
	for_each(entry, &refusal->remedy.entries)
		if (!widening_is_possible_while_running(entry->kind, summary->ruleset->policy))
			return xstrdup(refusal->advice);
	return xformat("%.*sthe user can allow it, from outside: cordon grant %s %s",
	               (int)(strlen(refusal->advice) - strlen(ending)), refusal->advice, id,
	               options);
}

/* Returns NULL if there is nothing to say. */
static char *explain_refusals(struct summary *summary, const char *id, bool only_new)
{
	char *text = NULL;

	summary_describe_recent(summary);
	for (struct refusal *each = summary->recent;
	     each < summary->recent + MAX_RECENT && each->action; each++) {
		_cleanup_free_ char *advice = NULL;

		if (summary_is_search_domain_expansion(summary, refusal_lookup(each)) ||
		    (only_new && TAKE_AS(each->told, true)))
			continue;
		advice = advice_for_sandbox(summary, each, id);
		replace(&text, xformat("%s  %.300s\n      %s\n", text ?: WHY_HEADING, each->action,
		                       advice));
	}
	return text;
}

char *summary_explain(struct summary *summary, const char *id)
{
	_cleanup_free_ char *refusals = explain_refusals(summary, id, false);
	_cleanup_free_ char *environment = describe_environment(summary, "Also, ");

	return xformat("%s%s", refusals ?: NOTHING_REFUSED, environment);
}

char *summary_explain_new(struct summary *summary, const char *id)
{
	return explain_refusals(summary, id, true) ?: xstrdup("");
}

json_t *summary_explain_json(struct summary *summary, const char *id)
{
	json_t *refusals = must(json_array()), *dropped = must(json_array());

	summary_describe_recent(summary);
	for (const struct refusal *each = summary->recent;
	     each < summary->recent + MAX_RECENT && each->action; each++) {
		json_t *object;

		if (summary_is_search_domain_expansion(summary, refusal_lookup(each)))
			continue;
		object = refusal_json(each);
		if (refusal_is_granted(each, summary->ruleset)) {
			json_object_del(object, "remedy");
			json_object_del(object, "advice");
			json_object_set_new(object, "granted", json_true());
		}
		json_array_append_new(refusals, object);
	}
	for_each(name, &summary->dropped) {
		_cleanup_free_ char *text = text_utf8(*name);

		json_array_append_new(dropped, must(json_string(text)));
	}
	return must(json_pack("{ss so so}", "sandbox", id, "refusals", refusals,
	                      "dropped_variables", dropped));
}
