// SPDX-License-Identifier: GPL-2.0-only

#include "host/plan.h"

#include "base/file.h"
#include "host/credentials.h"
#include "host/git_locks.h"
#include "host/installation.h"
#include "host/registries.h"
#include "policy/model/attach.h"
#include "policy/resolve/pattern.h"

#define MAX_HOSTS_FILE (64 << 20)

void protected_files_add(protected_files *files, const char *path, const char *rule_name)
{
	if (path)
		vec_push(files, {.path = xstrdup(path), .rule_name = rule_name});
}

void protected_files_clear(protected_files *files)
{
	for_each(file, files)
		free(file->path);
	free(files->items);
	*files = (protected_files){};
}

int plan_attach(struct plan *plan)
{
	_cleanup_free_ char *error = NULL;
	int r;

	plan->policy = policy_freeze(&plan->written);
	r = policy_check_for_daemon(plan->policy, &error);
	if (r < 0) {
		log_plain(error);
		return r;
	}
	plan->scope = (struct scope){.directory = xstrdup("/"),
	                             .home = xstrdup(getenv("HOME") ?: "/"),
	                             .root = xstrdup("/"),
	                             .homes = &plan->homes};
	return 0;
}

int plan_find_project(struct plan *plan, const char *user)
{
	_cleanup_free_ char *directory = NULL;
	int r;

	directory = getcwd(NULL, 0);
	if (!directory)
		return log_error(errno, "cannot find the working directory: %m");
	r = user_find(user, &plan->user);
	if (r == -ENOMEM)
		return log_error(r, "cannot list the user's groups: %m");
	if (r < 0)
		return log_error(ESRCH, "there is no user '%s'",
		                 user ?: getenv("SUDO_UID") ?: "with this uid");
	r = scope_find(directory, plan->user.home, plan->user.uid, &plan->scope);
	if (r < 0)
		return log_error(r, "cannot tell whether %s is in a git repository: %m", directory);
	return 0;
}

int plan_locate(struct plan *plan, const char *user)
{
	if (plan->written.lists[LIST_ATTACH].count)
		return plan_attach(plan);
	plan->policy = policy_freeze(&plan->written);
	return plan->scope.root ? 0 : plan_find_project(plan, user);
}

static int check_root(const struct plan *plan, const struct policy *policy)
{
	_cleanup_free_ char *home = path_resolve(plan->scope.home, NULL, NULL);

	for_each(entry, &policy->lists[PATH_WRITE]) {
		_cleanup_free_ char *pattern = NULL, *top = NULL, *origin = NULL;

		if (entry->anchor != ANCHOR_ROOT)
			continue;
		pattern = pattern_expand(entry->text, &plan->scope);
		while (endswith(pattern, "/*") || endswith(pattern, "/*/"))
			replace(&pattern, path_parent(pattern));
		replace(&pattern, path_absolute("/", pattern));
		top = pattern_escape(home);
		origin = origin_format(&entry->origin);
		if (path_within(top, pattern))
			return log_error(
				EPERM,
				"%s: {root} is %s here, so all of %s would be writable; start in a "
				"project's directory, or use a policy that names what to write, "
				"such as -p mcp-server with --write",
				origin, plan->scope.root, home);
	}
	return 0;
}

/* A user's FUSE mount, or NFS, can hide from root a repository whose hooks the user can write. */
static int check_git(const struct plan *plan, const struct policy *policy)
{
	for (int list = 0; plan->scope.lookup_denied && list < PATH_KINDS; list++)
		if (policy_find_anchor(policy, list, ANCHOR_GIT))
			return log_error(
				EACCES,
				"root cannot look for a repository at %s, so the rules on {git} "
				"would not hold; start the daemon, and run without sudo",
				plan->scope.directory);
	return 0;
}

int plan_check(const struct plan *plan, const struct policy *policy)
{
	_cleanup_free_ char *error = NULL;
	int r = policy_check_for_run(policy, &error);

	if (r < 0) {
		log_plain(error);
		return r;
	}
	r = check_root(plan, policy);
	if (r < 0)
		return r;
	return check_git(plan, policy);
}

char *plan_entry_path(const struct plan *plan, const struct entry *entry)
{
	_cleanup_free_ char *pattern = pattern_expand(entry->text, &plan->scope);
	_cleanup_(strings_clear) strings aliases = {};

	if (!pattern)
		return NULL;
	pattern_resolve(pattern, ruleset_trusts_link, (void *)&plan->ruleset, &aliases);
	return pattern_stem(aliases.items[aliases.count - 1]);
}

/* Adds the rules that hold whatever a policy says. */
static void protect_cordon(struct policy *policy, const protected_files *others)
{
	policy_add_builtin(policy, PATH_PROTECT, "/sys", "builtin:kernel-files");
	policy_add_builtin(policy, PATH_PROTECT, INSTALLED_POLICIES, "builtin:cordon");
	policy_add_builtin(policy, PATH_PROTECT, RUNTIME_DIRECTORY, "builtin:cordon");
	policy_add_builtin(policy, PATH_PROTECT, LOG_DIRECTORY, "builtin:audit-file");
	installation_protect(policy);
	for_each(file, &policy->files)
		policy_add_builtin(policy, PATH_PROTECT, *file, "builtin:policy-file");
	if (others)
		for_each(file, others)
			policy_add_builtin(policy, PATH_PROTECT, file->path, file->rule_name);
}

/* `pattern` matches the temporary directories of all sandboxes of one kind. */
static void hide_tmpdirs(struct policy *policy, const char *pattern)
{
	policy_append(policy, PATH_DENY, xstrdup(pattern),
	              (struct origin){.file = "builtin:tmpdir"});
}

static void allow_tmpdir(struct policy *policy, const char *tmpdir)
{
	policy_add_builtin(policy, PATH_WRITE, tmpdir, "builtin:tmpdir");
	policy_add_builtin(policy, PATH_EXCEPT, tmpdir, "builtin:tmpdir");
}

/*
 * Every JVM records itself in this directory, whatever TMPDIR says, and jps and jcmd look there. It
 * is mostly left over from outside, and a scratch rule does not reach into the host's directories.
 */
static void add_jvm_directory(const struct plan *plan, struct policy *policy)
{
	_cleanup_free_ char *path = xformat("/tmp/hsperfdata_%s", plan->user.name);
	bool tmp_is_scratch = false;

	for_each(entry, &policy->lists[PATH_SCRATCH])
		tmp_is_scratch |= streq(entry->text, "/tmp");
	if (!tmp_is_scratch || policy->ephemeral)
		return;
	policy_add_builtin(policy, PATH_SCRATCH, path, "builtin:jvm");
	/* A JVM also tries to lock the others' files, to learn whether they are stale. */
	policy_append(policy, LIST_QUIET, pattern_escape(path),
	              (struct origin){.file = "builtin:jvm"});
}

static int add_rules_of_run(struct plan *plan, const struct plan_additions *additions,
                            struct policy *policy)
{
	int r;

	if (additions->learn)
		policy->mode = MODE_LEARN;
	hide_tmpdirs(policy, TMPDIR_PREFIX "*/");
	if (additions->tmpdir) {
		allow_tmpdir(policy, additions->tmpdir);
		add_jvm_directory(plan, policy);
	}
	if (additions->spawner)
		policy_add_builtin(policy, PATH_READ, additions->spawner, "builtin:cordon");
	if (additions->readable) {
		for_each(path, additions->readable) {
			policy_add_builtin(policy, PATH_READ, *path, "builtin:isolation");
			policy_add_builtin(policy, PATH_EXCEPT, *path, "builtin:isolation");
		}
	}
	if (additions->writable)
		for_each(path, additions->writable)
			policy_add_builtin(policy, PATH_WRITE, *path, "builtin:isolation");
	/* A saved guest tells how the kernel of every guest lies in memory. */
	if (policy->isolation == ISOLATION_MICROVM)
		policy_append(policy, PATH_DENY, xstrdup("~/" GUEST_STORE),
		              (struct origin){.file = "builtin:isolation"});
	if (additions->control_socket)
		policy_append(policy, PATH_SOCKET, xstrdup(additions->control_socket),
		              (struct origin){.file = "builtin:why"});
	if (policy_has_checked(policy))
		policy_append(policy, PATH_READONLY, xstrdup("**/" CHECKED_TEMPORARY "*"),
		              (struct origin){.file = "builtin:cordon"});
	r = git_locks_add(plan, policy);
	if (r < 0)
		return r;
	return registries_expand(plan, policy);
}

static int add_rules_of_attached(struct plan *plan, const struct plan_additions *additions,
                                 struct policy *policy)
{
	int r;

	if (!policy->guard) {
		hide_tmpdirs(policy, ATTACHED_TMPDIRS "/*/");
		policy_append(policy, PATH_PROTECT, xstrdup("~/" STATE_DIRECTORY),
		              (struct origin){.file = "builtin:cordon"});
	}
	if (additions->attached_tmpdirs)
		for_each(tmpdir, additions->attached_tmpdirs)
			allow_tmpdir(policy, *tmpdir);
	strings_clear(&plan->homes);
	r = homes_list(&plan->homes);
	return r < 0 ? log_error(r, "cannot list the users' homes: %m") : 0;
}

static int build_ruleset(struct ruleset_source source, struct ruleset *ret)
{
	_cleanup_free_ char *hosts = NULL, *error = NULL;
	struct network_facts facts = {};
	int r = addresses_of_host(&facts.own);

	if (r < 0)
		return log_error(r, "cannot list this host's addresses: %m");
	file_read("/etc/hosts", MAX_HOSTS_FILE, &hosts, NULL);
	facts.hosts = hosts;
	source.facts = &facts;
	r = ruleset_build(&source, ret, &error);
	free(facts.own.items);
	if (r < 0)
		log_plain(error);
	return r;
}

int plan_compile(struct plan *plan, const struct plan_additions *additions)
{
	static const struct plan_additions none;
	_cleanup_(policy_freep) struct policy *policy = policy_derive(&plan->written);
	struct ruleset ruleset;
	int r;

	additions = additions ?: &none;
	if (!policy->guard)
		protect_cordon(policy, additions->protect);
	credentials_add_rules(plan, policy, additions->tmpdir);
	r = plan->scope.homes ? add_rules_of_attached(plan, additions, policy)
	                      : add_rules_of_run(plan, additions, policy);
	if (r < 0)
		return r;
	r = build_ruleset((struct ruleset_source){.policy = policy_freeze(policy),
	                                          .scope = &plan->scope,
	                                          .rule_base = additions->rule_base},
	                  &ruleset);
	if (r < 0)
		return r;
	TAKE_PTR(policy);
	plan_replace(plan, &ruleset);
	return 0;
}

int plan_compile_derived(const struct plan *plan, struct policy *policy, uint32_t rule_base,
                         struct ruleset *ret)
{
	int r = plan_check(plan, policy_freeze(policy));

	if (r < 0)
		return r;
	return build_ruleset((struct ruleset_source){.policy = policy,
	                                             .scope = &plan->scope,
	                                             .rule_base = rule_base,
	                                             .earlier = &plan->ruleset},
	                     ret);
}

static void drop_compiled(struct plan *plan)
{
	ruleset_clear(&plan->ruleset);
	if (plan->policy && plan->policy != &plan->written)
		policy_free(plan->policy);
	plan->policy = &plan->written;
}

void plan_replace(struct plan *plan, struct ruleset *ruleset)
{
	assert(ruleset->policy->frozen && ruleset->policy->derived);
	drop_compiled(plan);
	plan->ruleset = TAKE_AS(*ruleset, (struct ruleset){});
	plan->policy = plan->ruleset.policy;
}

void plan_clear(struct plan *plan)
{
	drop_compiled(plan);
	repository_list_clear(&plan->repositories);
	strings_clear(&plan->labels);
	strings_clear(&plan->homes);
	scope_clear(&plan->scope);
	user_clear(&plan->user);
	policy_clear(&plan->written);
}
