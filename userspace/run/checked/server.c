// SPDX-License-Identifier: GPL-2.0-only

#include "run/checked/server.h"

#include "base/file.h"
#include "base/process.h"
#include "base/text.h"
#include "policy/match/automaton.h"
#include "policy/resolve/decide.h"
#include "policy/resolve/path_match.h"
#include "run/checked/change.h"
#include "run/checked/copy_up.h"
#include "run/checked/embedded.h"
#include "run/checked/new_repositories.h"
#include "run/checked/rebase_state.h"

#define MAX_NOTES_SHOWN 20

/* Returns the last name in a pattern that has no wildcard, down from the project's top. */
static char *telling_name(const struct plan *plan, const char *pattern)
{
	_cleanup_free_ char *path = path_absolute("/", pattern);

	while (strpbrk(basename(path), "*?\\"))
		replace(&path, path_parent(path));
	/* git's paths start beneath the top of a worktree. */
	for_each(repository, &plan->repositories)
		if (path_within(repository->root, path))
			return xstrdup("");
	return xstrdup(basename(path));
}

/* Whether git could be refused a tracked file by this rule. */
static bool locks_part_of_worktree(const struct plan *plan, const struct resolved_pattern *resolved)
{
	if (resolved->kind != PATH_READONLY && resolved->kind != PATH_DENY)
		return false;
	for_each(repository, &plan->repositories) {
		_cleanup_free_ char *top = pattern_escape(repository->root);

		if (path_within(resolved->pattern, top))
			return true;
	}
	return false;
}

/* Tells the other side which paths are worth a request. If they are too many, all are. */
static int send_names(const struct checked_server *server)
{
	_cleanup_(strings_clear) strings seen = {};
	char names[CHECKED_NAMES_SIZE - 1];
	size_t size = 0;

	if (server->plan->policy->ephemeral)
		size = stpcpy(names, CHECKED_OVERLAYS) + 1 - names;
	for_each(resolved, &server->plan->ruleset.resolved) {
		_cleanup_free_ char *name = NULL;

		if (!resolved->entry->is_checked && !locks_part_of_worktree(server->plan, resolved))
			continue;
		name = telling_name(server->plan, resolved->pattern);
		if (strings_have(&seen, name))
			continue;
		if (size + strlen(name) + 1 > sizeof(names))
			return message_send(server->socket, "", 1, NULL, 0, 0);
		size = stpcpy(names + size, name) + 1 - names;
		vec_push(&seen, TAKE_PTR(name));
	}
	return message_send(server->socket, names, size, NULL, 0, 0);
}

int checked_server_open(struct checked_server *server, const struct plan *plan,
                        struct backend_sandbox *sandbox)
{
	int ends[2], r;

	server->plan = plan;
	server->sandbox = sandbox;
	if (!policy_has_checked(plan->policy))
		return 0;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return log_error(errno, "cannot make a socket: %m");
	server->socket = ends[0];
	sandbox->checked_socket = ends[1];
	r = send_names(server);
	return r < 0 ? log_error(r, "cannot list the checked files: %m") : 0;
}

int checked_server_start(struct checked_server *server)
{
	_cleanup_free_ char *root = NULL;
	int r;

	if (server->socket < 0)
		return 0;
	/* Only the command's mount namespace has the overlays of an ephemeral run. */
	root = server->plan->policy->ephemeral
	               ? xformat("/proc/%d/root", process_id(server->sandbox->command))
	               : xstrdup("/");
	server->root = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (server->root < 0)
		return log_error(errno, "cannot open %s: %m", root);
	/* This is the clock that stamps files. */
	clock_gettime(CLOCK_REALTIME_COARSE, &server->started);
	r = user_access_begin(&server->plan->user);
	if (r < 0)
		return log_error(r, "cannot use files as %s: %m", server->plan->user.name);
	tracked_files_init(&server->tracked, server->plan);
	rebase_state_list_commands(server->plan, &server->rebase_commands);
	user_access_end();
	return 0;
}

static int build_relaxed_tables(struct checked_server *server)
{
	const struct ruleset *ruleset = &server->plan->ruleset;
	_cleanup_(trie_clear) struct trie trie;
	uint32_t rule = ruleset_first_rule(ruleset);

	trie_init(&trie);
	if (server->relaxed.rows && server->relaxed_base == ruleset->base)
		return 0;
	free(TAKE_PTR(server->relaxed.rows));
	server->relaxed_base = ruleset->base;
	for_each(resolved, &ruleset->resolved) {
		if (!resolved->entry->is_checked)
			trie_add(&trie, resolved->pattern, resolved->kind, rule);
		rule++;
	}
	return automaton_build(&trie, &server->relaxed);
}

/* Whether a write rule grants a path, and no rule but a checked one restricts it. */
static bool is_checked(struct checked_server *server, const char *path)
{
	struct ruleset relaxed = server->plan->ruleset;
	struct decision decision;
	const struct rule *rule;

	if (build_relaxed_tables(server) < 0)
		return false;
	relaxed.tables = server->relaxed;
	decision = decide_file(&relaxed, path, true);
	rule = ruleset_rule(&relaxed, decision.rule);
	return decision.allowed && rule && rule->list == PATH_WRITE;
}

static bool is_hide_rule(const struct ruleset *ruleset, uint32_t number)
{
	const struct rule *rule = ruleset_rule(ruleset, number);

	return rule && rule->list == PATH_HIDE;
}

static bool is_name(const char *name)
{
	return *name && !strchr(name, '/') && !streq(name, ".") && !streq(name, "..");
}

/* Opens the entry that a request names, by its path. */
static int open_target(const struct checked_server *server, const struct checked_request *request,
                       struct target *ret)
{
	_cleanup_free_ char *path = xformat("%s/%s", request->directory, request->name);
	_cleanup_free_ char *plain = path_absolute("/", path);
	struct stat status;
	int r;

	if (!streq(path, plain) || !is_name(request->name) ||
	    (checked_op_has_source(request->op) && !is_name(request->source)))
		return -EINVAL;
	r = target_open(server->root, path, ret);
	if (r < 0)
		return r;
	if (fstat(ret->directory, &status) < 0)
		return last_error();
	return status.st_dev == request->device && status.st_ino == request->inode ? 0 : -ESTALE;
}

/* The back end logs a refusal of its own. One that comes when a file is closed is logged here. */
static int refuse(struct checked_server *server, const struct change *change, uint32_t rule,
                  int error)
{
	struct refusal_reason *reason = &server->reasons[server->next_reason++ % MAX_REASONS];
	const struct checked_request *request = change->request;
	const struct target *target = change->target;

	replace(&reason->path, xstrdup(target->path));
	replace(&reason->text,
	        change->reason ? xstrdup(change->reason)
	                       : xformat("cordon cannot check the change: %s", strerror(-error)));
	if (request->op != CHECKED_WRITE && !change->is_dropped)
		return CHECKED_PASS;
	decoder_emit(server->sandbox->decoder,
	             (struct event){.op = OP_WRITE,
	                            .verdict = VERDICT_DENY,
	                            .rule = rule,
	                            .path = target->path,
	                            .actor = {.pid = request->pid,
	                                      .uid = server->plan->user.uid,
	                                      .comm = "git",
	                                      .cgroup = server->sandbox->cgroup}});
	/* To the writer of a memfd, 0 means that there is a file at the path. */
	return change->is_dropped || faccessat(target->directory, target->name, F_OK,
	                                       AT_SYMLINK_NOFOLLOW) == 0
	               ? 0
	               : -EACCES;
}

static int decide(struct checked_server *server, const struct checked_request *request, int memfd)
{
	_cleanup_(target_clear) struct target target = {};
	_cleanup_(change_clear) struct change change = {
		.server = server, .request = request, .target = &target, .memfd = memfd};
	bool auditing = server->plan->policy->mode == MODE_AUDIT;
	uint32_t rule;
	int r;

	if (open_target(server, request, &target) < 0)
		return CHECKED_PASS;
	if (request->op == CHECKED_COPY_UP) {
		if (server->plan->policy->ephemeral)
			directory_copy_up(&server->plan->ruleset, &target);
		return CHECKED_PASS;
	}
	rule = path_match_of(&server->plan->ruleset, target.path, ACCESS_WRITE).restriction;
	if (!rule) {
		change_observe(&change);
		return CHECKED_PASS;
	}
	/* A hide rule is reported only if no other restricts the path. The back end knows which
	 * files it spares. */
	if (is_hide_rule(&server->plan->ruleset, rule))
		return CHECKED_PASS;
	/* Audit mode lets every change through. A rename is still checked, to log no harmless one.
	 */
	if (auditing && request->op != CHECKED_RENAME)
		return CHECKED_PASS;
	r = is_checked(server, target.path) ? change_make(&change) : CHECKED_PASS;
	if (r && r != -ENOENT)
		change_note_refusal(&change);
	/* These are what the call itself would have returned. */
	if (r >= 0 || r == -ENOENT || r == -EEXIST || r == -ENOTEMPTY || r == -ENOSPC ||
	    r == -EDQUOT)
		return r;
	change.is_dropped &= !auditing;
	return refuse(server, &change, rule, r);
}

void checked_server_serve(struct checked_server *server)
{
	_cleanup_(ancillary_data_clear) struct ancillary_data ancillary = {};
	struct checked_reply reply = {.result = CHECKED_PASS};
	struct checked_request request;
	ssize_t size = message_receive(server->socket, &request, sizeof(request), &ancillary,
	                               MSG_DONTWAIT);

	if (size == -EAGAIN)
		return;
	if (size != sizeof(request)) {
		closep(&server->socket);
		return;
	}
	request.source[NAME_MAX] = request.name[NAME_MAX] = request.directory[PATH_MAX - 1] = 0;
	if (user_access_begin(&server->plan->user) >= 0) {
		reply.result =
			decide(server, &request, ancillary.count ? ancillary.fds[0] : -EBADF);
		user_access_end();
	}
	reply.wants_index = tracked_files_want_index(&server->tracked);
	message_send(server->socket, &reply, sizeof(reply), NULL, 0, MSG_DONTWAIT);
}

const char *checked_server_reason(const struct checked_server *server, const struct event *event)
{
	const char *path = event->new_path ?: event->path;

	for (size_t age = 1; path && event->verdict >= VERDICT_DENY && age <= MAX_REASONS &&
	                     age <= server->next_reason;
	     age++) {
		const struct refusal_reason *reason =
			&server->reasons[(server->next_reason - age) % MAX_REASONS];

		if (streq(reason->path, path))
			return reason->text;
	}
	return NULL;
}

static void disable_what_git_would_run(struct checked_server *server)
{
	_cleanup_(strings_clear) strings kept = {};

	/* git can use the worktrees in a directory that cannot be listed. */
	for_each(repository, &server->plan->repositories) {
		_cleanup_free_ char *path = xformat("%s/worktrees", repository->git);
		struct stat status;

		if (lstat(path, &status) == 0 && S_ISDIR(status.st_mode))
			directory_unlock(path, status.st_mode);
	}
	embedded_repositories_disable(server->plan, &server->started, &kept, &server->notes);
	rebase_state_disable(server->plan, &kept, &server->rebase_commands, &server->notes);
}

void checked_server_finish(struct checked_server *server, bool quiet)
{
	if (server->root < 0 || server->plan->policy->ephemeral) {
		strings_clear(&server->notes);
		return;
	}
	if (user_access_begin(&server->plan->user) < 0)
		return;
	if (server->plan->locks_git && server->plan->policy->mode != MODE_AUDIT)
		disable_what_git_would_run(server);
	tracked_files_describe(&server->tracked, &server->notes);
	if (!quiet)
		new_repositories_describe(server->plan, &server->started, &server->repositories,
		                          &server->notes);
	user_access_end();
}

void checked_server_print(const struct checked_server *server, FILE *out)
{
	for (size_t i = 0; i < server->notes.count && i < MAX_NOTES_SHOWN; i++) {
		_cleanup_free_ char *text = text_printable(server->notes.items[i]);

		fprintf(out, "%s  %s\n",
		        i ? ""
		          : "cordon: before you use the project outside, know that this run:\n",
		        text);
	}
	if (server->notes.count > MAX_NOTES_SHOWN)
		fprintf(out, "  and %zu more such things\n", server->notes.count - MAX_NOTES_SHOWN);
}

void checked_server_clear(struct checked_server *server)
{
	closep(&server->socket);
	closep(&server->root);
	free(server->relaxed.rows);
	tracked_files_clear(&server->tracked);
	strings_clear(&server->made);
	strings_clear(&server->repositories);
	strings_clear(&server->rebase_commands);
	strings_clear(&server->notes);
	for (size_t i = 0; i < MAX_REASONS; i++) {
		free(server->reasons[i].path);
		free(server->reasons[i].text);
	}
}
