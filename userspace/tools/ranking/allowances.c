// SPDX-License-Identifier: GPL-2.0-only
/*
 * Turns the refusals of a log into entries. audit/remedy.c chooses and judges each, as it does for
 * a run's summary, here against a policy that allows nothing. Before that, the many paths of a long
 * log are merged into their directories.
 */

#include "tools/ranking/ranking.h"

#include "audit/patterns.h"
#include "audit/remedy.h"
#include "base/address.h"
#include "base/file.h"
#include "tools/draft.h"
#include <inttypes.h>
#include <limits.h>
#include <pwd.h>
#include <sys/stat.h>

#define SIBLINGS_TO_MERGE 3
#define MAX_LEFT_OUT 100

struct wanted_path {
	const char *path; /* only its first `length` bytes count */
	size_t length;
	enum op op;
	uint32_t rule;
	int64_t uid;
	uint64_t count;
};

typedef VEC(struct wanted_path) wanted_paths;

struct proposer {
	struct draft draft;
	struct policy policy;
	struct scope scope; /* its home is that of `uid` */
	struct ruleset ruleset;
	int64_t uid;
	json_t *counts[LISTS], *left_out; /* these map a text to a number of refusals */
};

static void proposer_clear(struct proposer *proposer)
{
	draft_clear(&proposer->draft);
	ruleset_clear(&proposer->ruleset);
	scope_clear(&proposer->scope);
	policy_clear(&proposer->policy);
	for (int list = 0; list < LISTS; list++)
		json_decref(proposer->counts[list]);
	json_decref(proposer->left_out);
}

static void count_text(json_t **counts, const char *text, uint64_t count)
{
	*counts = *counts ?: must(json_object());
	count += json_integer_value(json_object_get(*counts, text));
	json_object_set_new_nocheck(*counts, text, must(json_integer((json_int_t)count)));
}

static void leave_out(struct proposer *proposer, const char *what, const char *why, uint64_t count)
{
	_cleanup_free_ char *text = xformat("%s, as %s", what, why);

	count_text(&proposer->left_out, text, count);
}

static void set_user(struct proposer *proposer, int64_t uid)
{
	const struct passwd *entry;

	if (TAKE_AS(proposer->uid, uid) == uid)
		return;
	entry = uid < 0 || uid >= UINT32_MAX ? NULL : getpwuid(uid);
	replace(&proposer->scope.home,
	        xstrdup(entry && entry->pw_dir[0] == '/' ? entry->pw_dir : "/"));
}

/* Returns a value as a policy should have it: with ~ for the user's home. */
static char *with_tilde(const char *value, const struct scope *scope)
{
	_cleanup_free_ char *home = pattern_from_path(scope->home);
	const char *rest =
		strchr(home + 1, '/') || streq(home, "/root") ? path_within(value, home) : NULL;

	return rest && *rest ? xformat("~%s", rest) : xstrdup(value);
}

static void add_remedy(struct proposer *proposer, const struct event *event, const char *what,
                       uint64_t count)
{
	_cleanup_(remedy_clear) struct remedy remedy = remedy_for(event, &proposer->ruleset);

	if (remedy.unsafe || !remedy.entries.count) {
		leave_out(proposer, what, remedy.unsafe ? remedy.warning : "no entry can allow it",
		          count);
		return;
	}
	for_each(entry, &remedy.entries) {
		_cleanup_free_ char *text = with_tilde(entry->value, &proposer->scope),
				    *cause = NULL;

		if (draft_add(&proposer->draft, entry->kind->slot, text, NULL, &cause) < 0)
			leave_out(proposer, what, cause, count);
		else
			count_text(&proposer->counts[entry->kind->slot], text, count);
	}
}

static bool is_too_wide(struct proposer *proposer, const char *path, size_t length, int64_t uid)
{
	_cleanup_free_ char *directory = xstrndup(path, length),
			    *pattern = pattern_from_path(directory);

	set_user(proposer, uid);
	/* The log may come from another host, whose homes this one does not know. */
	return length <= 1 ||
	       (startswith(pattern, "/home/") && !strchr(pattern + strlen("/home/"), '/')) ||
	       remedy_is_too_wide(pattern, &proposer->scope);
}

/* Sorts a slash before all else, so that all that lies in a directory follows it directly. */
static int compare_paths(const void *first, const void *second)
{
	const unsigned char *a = (const unsigned char *)((const struct wanted_path *)first)->path,
			    *b = (const unsigned char *)((const struct wanted_path *)second)->path;

	for (; *a && *a == *b; a++)
		b++;
	return COMPARE(*a == '/' ? 1 : 2 * *a, *b == '/' ? 1 : 2 * *b);
}

/*
 * Appends the entries for the sorted paths that are or lie in the first one's first `length` bytes.
 * Returns whether that path itself became the one entry.
 */
// NOLINTNEXTLINE(misc-no-recursion): as deep as a path, which has at most PATH_MAX bytes
static bool merge(struct proposer *proposer, const struct wanted_path *first,
                  const struct wanted_path *end, size_t length, wanted_paths *out)
{
	struct wanted_path whole = *first;
	size_t mark = out->count, children = 0;
	const struct wanted_path *next = first;

	while (next < end && next->length == length)
		next++;
	whole.length = length;
	whole.count = 0;
	for (const struct wanted_path *each = first; each < end; each++)
		whole.count += each->count;
	if (next == end) {
		vec_push(out, whole);
		return true;
	}
	if (next > first) {
		children = SIBLINGS_TO_MERGE;
		for (const struct wanted_path *each = first; each < next; each++)
			vec_push(out, *each);
	}
	while (next < end) {
		size_t child = length + 1 + strcspn(next->path + length + 1, "/");
		const struct wanted_path *start = next;

		while (next < end && !strncmp(next->path, start->path, child) &&
		       strchr("/", next->path[child]))
			next++;
		children += merge(proposer, start, next, child, out);
	}
	if (children < SIBLINGS_TO_MERGE || is_too_wide(proposer, first->path, length, first->uid))
		return false;
	whole.op = whole.op == OP_READ ? OP_READ : OP_WRITE;
	out->count = mark;
	vec_push(out, whole);
	return true;
}

static bool is_directory(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static void add_paths(struct proposer *proposer, wanted_paths *paths)
{
	wanted_paths merged = {};

	vec_sort(paths, compare_paths);
	if (paths->count)
		merge(proposer, paths->items, paths->items + paths->count, 0, &merged);
	for_each(wanted, &merged) {
		_cleanup_free_ char *path = xstrndup(wanted->path, wanted->length);
		_cleanup_free_ char *what = xformat("%s %s", op_names[wanted->op], path);
		bool holds_others = wanted + 1 < merged.items + merged.count &&
		                    path_within(wanted[1].path, path);

		set_user(proposer, wanted->uid);
		if ((holds_others || is_directory(path)) &&
		    is_too_wide(proposer, path, wanted->length, wanted->uid))
			leave_out(proposer, what, "an entry would cover all that lies in it",
			          wanted->count);
		else
			add_remedy(proposer,
			           &(struct event){
					   .op = wanted->op, .rule = wanted->rule, .path = path},
			           what, wanted->count);
	}
	free(merged.items);
	free(paths->items);
}

/* Returns the built-in rules that an entry can satisfy, and RULE_NONE for all others. */
static uint32_t rule_of(const struct log_fields *fields)
{
	if (streq(fields->rule, "builtin:unlisted"))
		return BUILTIN_UNLISTED;
	if (streq(fields->rule, "builtin:device"))
		return BUILTIN_DEVICE;
	return streq(fields->rule, "builtin:address") ? BUILTIN_ADDRESS : RULE_NONE;
}

static int op_of(const struct log_fields *fields)
{
	for (int op = 0; op < OPS; op++)
		if (op_names[op] && streq(op_names[op], fields->op))
			return op;
	return -1;
}

static bool is_plain_path(const char *path)
{
	_cleanup_free_ char *normal = path_absolute("/", path);

	return strlen(path) < PATH_MAX && streq(path, normal);
}

static void add_other(struct proposer *proposer, const struct refusal_group *group, enum op op)
{
	const struct log_fields *fields = &group->fields;
	_cleanup_free_ char *what = refusal_group_target(group);
	struct event event = {
		.op = op,
		.rule = rule_of(fields),
		.path = *fields->path ? fields->path : NULL,
		.host = *fields->host ? fields->host : NULL,
		.endpoint.port = fields->port > 0 && fields->port <= UINT16_MAX ? fields->port : 0,
		.actor.comm = fields->comm,
	};

	event.has_endpoint = address_parse(fields->addr, &event.endpoint.address);
	set_user(proposer, fields->uid);
	add_remedy(proposer, &event, what, group->count);
}

static void add_groups(struct proposer *proposer, const struct ranking *ranking)
{
	json_auto_t *connected = NULL;
	wanted_paths reads = {}, writes = {};

	for_each(each, &ranking->groups)
		if (op_of(&(*each)->fields) == OP_CONNECT)
			count_text(&connected, (*each)->fields.host, 1);
	for_each(each, &ranking->groups) {
		const struct log_fields *fields = &(*each)->fields;
		int op = op_of(fields);
		struct wanted_path wanted = {.op = op == OP_EXEC ? OP_READ : op,
		                             .rule = rule_of(fields),
		                             .uid = fields->uid,
		                             .count = (*each)->count};
		const char *ends[] = {fields->path, fields->new_path};

		if (op < 0 || wanted.rule == RULE_NONE || op == OP_LIMIT) {
			_cleanup_free_ char *what =
				xformat("all that %s refused",
			                *fields->rule ? fields->rule : "an unknown rule");

			leave_out(proposer, what, "it is a restriction", wanted.count);
		} else if (op > OP_EXEC || wanted.rule != BUILTIN_UNLISTED ||
		           !is_plain_path(fields->path)) {
			/* A lookup names no port, and the connection that followed it does. */
			if (op != OP_RESOLVE || !json_object_get(connected, fields->host))
				add_other(proposer, *each, op);
		} else {
			for (size_t i = 0; i < ELEMENTS(ends) && is_plain_path(ends[i]); i++) {
				wanted.path = ends[i];
				wanted.length = strlen(ends[i]);
				vec_push(wanted.op == OP_READ ? &reads : &writes, wanted);
			}
		}
	}
	add_paths(proposer, &reads);
	add_paths(proposer, &writes);
}

static void add_comments(struct proposer *proposer, const struct ranking *ranking)
{
	struct draft *draft = &proposer->draft;
	const char *text;
	json_t *count;

	vec_push(&draft->preface,
	         xformat("What the policy %s refused for lack of an entry, and how often.",
	                 ranking->groups.items[0]->fields.policy));
	vec_push(&draft->preface, xstrdup("The confined programs chose all of it. Remove what they "
	                                  "should not have, and include the rest."));
	if (ranking->lost + ranking->untargeted)
		vec_push(&draft->preface, xformat("It is incomplete: %" PRIu64
		                                  " events were lost, or too many to tell apart.",
		                                  ranking->lost + ranking->untargeted));
	for (int list = 0; list < LISTS; list++)
		for_each(line, &draft->lists[list])
			line->comment =
				xformat("%lld", json_integer_value(json_object_get(
							proposer->counts[list], line->text)));
	if (proposer->left_out)
		vec_push(&draft->postscript, xstrdup("Still refused:"));
	json_object_foreach(proposer->left_out, text, count)
		if (draft->postscript.count <= MAX_LEFT_OUT)
			vec_push(&draft->postscript,
			         xformat("%7lld  %s", json_integer_value(count), text));
	if (json_object_size(proposer->left_out) > MAX_LEFT_OUT)
		vec_push(&draft->postscript,
		         xformat("and %zu more",
		                 json_object_size(proposer->left_out) - MAX_LEFT_OUT));
}

int ranking_propose(const struct ranking *ranking, char **ret, char **error)
{
	static const char nothing[] = "version: 1\nfiles: {read: []}\n";
	_cleanup_(proposer_clear) struct proposer proposer = {
		.scope = {.directory = xstrdup("/"), .home = xstrdup("/"), .root = xstrdup("/")},
		.uid = -1};
	int r;

	if (!ranking->groups.count)
		return fail(error, ENOENT, "nothing was refused, so there is nothing to add");
	for_each(group, &ranking->groups)
		if (!streq((*group)->fields.policy, ranking->groups.items[0]->fields.policy))
			return fail(
				error, EINVAL,
				"both %s and %s have refused something; choose one with --policy",
				ranking->groups.items[0]->fields.policy, (*group)->fields.policy);
	r = policy_load_text(&proposer.policy, "nothing", nothing, strlen(nothing), error);
	if (r < 0)
		return r;
	r = ruleset_compile(policy_freeze(&proposer.policy), &proposer.scope,
	                    &(struct network_facts){}, &proposer.ruleset, error);
	if (r < 0)
		return r;
	add_groups(&proposer, ranking);
	add_comments(&proposer, ranking);
	*ret = draft_format(&proposer.draft);
	return 0;
}
