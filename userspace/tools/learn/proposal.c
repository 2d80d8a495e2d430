// SPDX-License-Identifier: GPL-2.0-only
/* Turns a run's needs into a draft: shipped policies first, then whatever they leave uncovered. */

#include "tools/learn/learn_state.h"

#include "audit/patterns.h"
#include "base/file.h"
#include "policy/resolve/caller_proxy.h"
#include "policy/resolve/decide.h"
#include "policy/resolve/pattern.h"
#include "tools/learn/path_entries.h"
#include "tools/lint/unsafe_grants.h"
#include <inttypes.h>

const struct shipped_candidate shipped_candidates[SHIPPED_CANDIDATES] = {
	{.name = "claude-code", .programs = {"claude"}},
	{.name = "codex", .programs = {"codex"}},
	{.name = "gemini-cli", .programs = {"gemini"}},
	{.name = "npm", .programs = {"npm", "npx", "pnpm", "yarn"}, .manifests = {"package.json"}},
	{.name = "pypi",
         .programs = {"pip", "uv", "python"},
         .manifests = {"pyproject.toml", "requirements.txt", "setup.py"}},
	{.name = "cargo", .programs = {"cargo"}, .manifests = {"Cargo.toml"}},
	{.name = "go", .programs = {"go"}, .manifests = {"go.mod"}},
	{.name = "uv", .programs = {"uv", "uvx"}, .manifests = {"uv.lock"}},
	{.name = "yarn", .programs = {"yarn"}, .manifests = {"yarn.lock"}},
	{.name = "maven", .programs = {"mvn", "mvnw"}, .manifests = {"pom.xml"}},
	{.name = "gradle",
         .programs = {"gradle", "gradlew"},
         .manifests = {"build.gradle", "build.gradle.kts"}},
	{.name = "github"},
};

bool candidate_may_fit(const struct shipped_candidate *shipped, const struct scope *scope,
                       char *const *arguments)
{
	for (const char *const *name = shipped->manifests; *name; name++) {
		_cleanup_free_ char *here = path_absolute(scope->directory, *name),
				    *top = path_absolute(scope->root, *name);

		if (access(here, F_OK) == 0 || access(top, F_OK) == 0)
			return true;
	}
	/* Python runs much besides pip. */
	for (; *arguments; arguments++)
		for (const char *const *name = shipped->programs; *name; name++)
			if (strstr(*arguments, *name) && !streq(*name, "python"))
				return true;
	return !shipped->manifests[0];
}

struct proposal {
	struct learn_state *state;
	struct draft *draft;
	VEC(const struct shipped_candidate *) included;
	needs reads, writes;
};

static void proposal_clear(struct proposal *proposal)
{
	free(proposal->included.items);
	free(proposal->reads.items);
	free(proposal->writes.items);
}

static bool allows_host(const struct ruleset *ruleset, const char *entry)
{
	_cleanup_free_ char *cause = NULL;
	struct destination where;

	return destination_parse(entry, false, &where, &cause) >= 0 &&
	       decide_destination(ruleset, &where, where.ports[where.port_ranges - 1].first)
	               .allowed;
}

static bool is_already_allowed(const struct proposal *proposal, const char *entry)
{
	for_each(shipped, &proposal->included)
		if (allows_host((*shipped)->ruleset, entry))
			return true;
	return allows_host(proposal->state->ruleset, entry);
}

/* Includes a shipped policy if one of its programs ran, and one of its hosts was needed. */
static void include_if_used(struct proposal *proposal, const struct shipped_candidate *shipped)
{
	_cleanup_(strings_clear) strings users = {};
	_cleanup_free_ char *comment = NULL;
	bool ran = !shipped->programs[0], used = false;

	for_each(each, &proposal->state->needs) {
		const struct need *need = *each;

		for (const char *const *program = shipped->programs; *program; program++)
			ran |= need->type == NEED_PROGRAM && startswith(need->what, *program);
		if (need->type != NEED_HOST || !allows_host(shipped->ruleset, need->what) ||
		    is_already_allowed(proposal, need->what))
			continue;
		used = true;
		for_each(user, &need->users)
			users_add(&users, *user);
	}
	if (!ran || !used)
		return;
	comment = users_format(&users);
	lines_add(&proposal->draft->includes, shipped->name, comment);
	vec_push(&proposal->included, shipped);
}

static void leave_out(struct proposal *proposal, const char *verb, const struct need *need,
                      const char *why)
{
	_cleanup_free_ char *action = xformat("%s %s", verb, need->what);

	learn_leave_out(proposal->state, action, why);
}

static void add(struct proposal *proposal, int list, const char *entry, const struct need *need)
{
	_cleanup_free_ char *comment = users_format(&need->users), *cause = NULL;

	if (need->type == NEED_LOOKUP)
		replace(&comment, xformat("%s; only looked up", comment));
	if (draft_add(proposal->draft, list, entry, comment, &cause) < 0)
		leave_out(proposal, "use", need, cause);
}

static void propose_path(struct proposal *proposal, struct need *need)
{
	enum access access = need->type == NEED_READ ? ACCESS_READ : ACCESS_WRITE;
	bool granted = false;

	for_each(shipped, &proposal->included) {
		struct path_match match = path_match_of((*shipped)->ruleset, need->what, access);
		_cleanup_free_ char *why = NULL;

		/* On its own a policy reads all, so only what it writes is readable in any merge.
		 */
		granted |= path_match_of((*shipped)->ruleset, need->what, ACCESS_WRITE).grant;
		if (!match.restriction)
			continue;
		why = xformat("the %s policy refuses it", (*shipped)->name);
		leave_out(proposal, access == ACCESS_READ ? "read" : "write", need, why);
		return;
	}
	if (!granted)
		vec_push(need->type == NEED_READ ? &proposal->reads : &proposal->writes, need);
}

static void propose_device(struct proposal *proposal, const struct need *need)
{
	static const char *const harmless[] = {"/dev/dri/",   "/dev/nvidia", "/dev/kfd",
	                                       "/dev/accel/", "/dev/kvm",    "/dev/fuse",
	                                       "/dev/snd/"};
	_cleanup_free_ char *pattern = pattern_from_path(need->what);

	for (size_t i = 0; i < ELEMENTS(harmless); i++) {
		if (startswith(need->what, harmless[i])) {
			add(proposal, PATH_WRITE, pattern, need);
			return;
		}
	}
	leave_out(proposal, "open", need,
	          "a device may lead out; list it in files.write if it does not");
}

static void propose_socket(struct proposal *proposal, const struct need *need)
{
	const struct scope *scope = proposal->state->ruleset->scope;
	_cleanup_free_ char *pattern = pattern_from_path(need->what), *why = NULL;
	_cleanup_(lines_clear) lines unsafe_sockets = {};
	const char *unsafe;

	unsafe_sockets_list(scope, &unsafe_sockets);
	unsafe = unsafe_socket_service(&unsafe_sockets, pattern);
	if (streq(need->what, getenv("SSH_AUTH_SOCK") ?: ""))
		unsafe = "ssh-agent";
	if (unsafe) {
		why = xformat("it leads out of the sandbox, through %s", unsafe);
		leave_out(proposal, "unix", need, why);
		return;
	}
	if (pattern[0] == '/')
		replace(&pattern, pattern_abbreviate(pattern, scope));
	add(proposal, PATH_SOCKET, pattern, need);
}

static void propose_host(struct proposal *proposal, const struct need *need)
{
	_cleanup_free_ char *why = NULL;
	struct destination where;

	if (is_already_allowed(proposal, need->what))
		return;
	/* The sandbox chose this text, and in a policy a star would be a wildcard. */
	if (strpbrk(need->what, "*/"))
		why = xstrdup("it is no host's name");
	else if (destination_parse(need->what, false, &where, &why) >= 0 &&
	         unsafe_destination_reason(&where))
		why = xformat("it is %s", unsafe_destination_reason(&where));
	if (why)
		leave_out(proposal, "connect", need, why);
	else
		add(proposal, LIST_ALLOW, need->what, need);
}

/* Whether the name was used, or else made up by a resolver from another and a search domain. */
static bool explains_lookup(const struct need *other, const char *name)
{
	const char *rest;

	if (other->type == NEED_HOST)
		return strchr(":", *(startswith(other->what, name) ?: "x"));
	rest = other->type == NEED_LOOKUP ? startswith(name, other->what) : NULL;
	return rest && *rest == '.' && strchr(other->what, '.');
}

static void propose_lookup(struct proposal *proposal, const struct need *need)
{
	_cleanup_free_ char *stem = xstrdup(need->what);

	for (char *dot; (dot = strrchr(stem, '.')) && dot != strchr(stem, '.');) {
		*dot = 0;
		if (names_check(&proposal->state->ruleset->names, stem, 0).exact)
			return;
	}
	for_each(other, &proposal->state->needs)
		if (explains_lookup(*other, need->what))
			return;
	propose_host(proposal, need);
}

static int propose_listening(struct proposal *proposal, const struct need *need, char **error)
{
	_cleanup_free_ char *users = users_format(&need->users);

	if (streq(proposal->draft->settings[SETTING_LISTEN].text ?: "", "any"))
		return 0;
	return draft_set(proposal->draft, SETTING_LISTEN, need->what, users, error);
}

/* Drops the reads that a proposed write entry covers. */
static void drop_written_reads(struct proposal *proposal)
{
	const struct scope *scope = proposal->state->ruleset->scope;
	_cleanup_(strings_clear) strings written = {};
	size_t kept = 0;

	for_each(line, &proposal->draft->lists[PATH_WRITE])
		pattern_list_aliases(line->text, scope, &written);
	for_each(need, &proposal->reads) {
		_cleanup_free_ char *pattern = pattern_from_path((*need)->what);
		bool covered = false;

		for_each(each, &written)
			covered |= pattern_covers(*each, pattern);
		/* A file that has gone from a scratch directory was created by the run. */
		for_each(line, &proposal->draft->lists[PATH_SCRATCH])
			covered |=
				path_within(pattern, line->text) && access((*need)->what, F_OK) < 0;
		if (!covered)
			proposal->reads.items[kept++] = *need;
	}
	proposal->reads.count = kept;
}

/* Adds a note if the caller has a proxy. The run went without it, and may have reached nothing. */
static void mention_caller_proxy(struct learn_state *state)
{
	const struct policy *policy = state->ruleset->policy;
	_cleanup_free_ char *remedy = NULL, *why = NULL;
	struct caller_proxy proxy;
	bool used_network = false;

	for_each(need, &state->needs)
		used_network |= (*need)->type == NEED_HOST || (*need)->type == NEED_LOOKUP;
	if (!used_network || policy->settings[SETTING_UPSTREAM].text)
		return;
	for (char **variable = environ; *variable && !remedy; variable++)
		if (caller_proxy_parse(*variable, &proxy) &&
		    !caller_proxy_is_allowed(&proxy, state->ruleset))
			remedy = caller_proxy_remedy(&proxy);
	if (!remedy)
		return;
	why = xformat("if this network needs it, %s and learn again with that; " CALLER_PROXY_COST,
	              remedy);
	learn_leave_out(state, "your proxy", why);
}

static void add_closing_comments(const struct learn_state *state, struct draft *draft)
{
	if (state->lost)
		vec_push(&draft->preface, xformat("INCOMPLETE: %" PRIu64
		                                  " events were lost. Learn again, with this file "
		                                  "as -p, to add what is missing.",
		                                  state->lost));
	if (state->left_out.count)
		vec_push(&draft->postscript, xstrdup("Left out:"));
	for_each(line, &state->left_out)
		vec_push(&draft->postscript, xformat("  %s: %s", line->text, line->comment));
	if (state->more_left_out)
		vec_push(&draft->postscript,
		         xformat("  and %" PRIu64 " more", state->more_left_out));
}

static int compare_lines(const void *a, const void *b)
{
	return strcmp(((const struct line *)a)->text, ((const struct line *)b)->text);
}

int learn_propose(struct learn_state *state, const struct shipped_candidate *policies,
                  struct draft *draft, char **error)
{
	_cleanup_(proposal_clear) struct proposal proposal = {.state = state, .draft = draft};
	int r = 0;

	for (size_t i = 0; i < SHIPPED_CANDIDATES; i++)
		if (policies[i].ruleset)
			include_if_used(&proposal, &policies[i]);
	for_each(each, &state->needs) {
		struct need *need = *each;

		if (need->type == NEED_READ || need->type == NEED_WRITE)
			propose_path(&proposal, need);
		else if (need->type == NEED_DEVICE)
			propose_device(&proposal, need);
		else if (need->type == NEED_SOCKET)
			propose_socket(&proposal, need);
		else if (need->type == NEED_HOST)
			propose_host(&proposal, need);
		else if (need->type == NEED_LOOKUP)
			propose_lookup(&proposal, need);
		else if (need->type == NEED_LISTEN)
			r = propose_listening(&proposal, need, error);
		if (r < 0)
			return r;
	}
	vec_sort(&draft->lists[LIST_ALLOW], compare_lines);
	r = path_entries_propose(state, &proposal.writes, draft, error);
	if (r < 0)
		return r;
	drop_written_reads(&proposal);
	r = path_entries_propose(state, &proposal.reads, draft, error);
	if (r < 0)
		return r;
	mention_caller_proxy(state);
	add_closing_comments(state, draft);
	return 0;
}
