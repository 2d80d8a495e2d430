// SPDX-License-Identifier: GPL-2.0-only

#include "daemon/targets.h"

#include "backend/bpf/attach.h"
#include "backend/bpf/detach.h"
#include "base/file.h"
#include "base/text.h"
#include "daemon/daemon.h"
#include "host/cgroup.h"
#include "policy/model/attach.h"
#include "policy/parse/attach_lint.h"
#include <fnmatch.h>
#include <glob.h>
#include <sys/stat.h>

#define ROOT_LOGINS "/user.slice/user-0.slice"

#define for_each_target(entry, pending)                                                            \
	for_each(entry, &(pending)->plan->policy->lists[LIST_ATTACH])

static unsigned index_of(const struct daemon *daemon, const struct attachment *attachment)
{
	return attachment - daemon->attachments;
}

char *proxy_cgroup(const struct daemon *daemon, const struct attachment *attachment)
{
	_cleanup_free_ char *name = xformat(PROXY_CGROUP_PREFIX "%u", index_of(daemon, attachment));

	return path_absolute(daemon->cgroup, name);
}

/*
 * Returns a target's cgroup, or a guess for a unit that is not running. After a wrong guess the
 * policy's proxy refuses connections, so that fails closed.
 */
static char *likely_cgroup(const struct entry *entry)
{
	_cleanup_free_ char *target = attach_target_path(entry->text),
			    *slices = xstrdup(host_cgroup_root());

	for (int depth = 0; target[0] != '/' && depth < 4; depth++) {
		_cleanup_free_ char *pattern = xformat("%s/%s", slices, target);
		_cleanup_(globfree) glob_t found = {};

		if (glob(pattern, GLOB_NOESCAPE, NULL, &found) == 0)
			return xstrdup(found.gl_pathv[0] + strlen(host_cgroup_root()));
		replace(&slices, xformat("%s/*.slice", slices));
	}
	return target[0] == '/' ? TAKE_PTR(target) : xformat("/system.slice/%s", target);
}

static bool binds(const struct pending_policy *pending, const char *cgroup)
{
	return attach_find_target(pending->plan->policy, cgroup);
}

/* Whether systemd could start the unit. A user's slice and a template's instance have no own file.
 */
static bool has_unit_file(const char *unit)
{
	_cleanup_free_ char *generic = strchr(unit, '@')
	                                       ? xformat("%.*s@%s", (int)strcspn(unit, "@"), unit,
	                                                 strrchr(unit, '.') ?: "")
	                                       : xstrdup(unit);
	static const char *const directories[] = {"/etc", "/run", "/usr/local/lib", "/usr/lib",
	                                          "/lib"};

	for (size_t i = 0; i < ELEMENTS(directories); i++) {
		_cleanup_free_ char *own = xformat("%s/systemd/system/%s", directories[i], unit);
		_cleanup_free_ char *shared =
			xformat("%s/systemd/system/%s", directories[i], generic);

		if (access(own, F_OK) == 0 || access(shared, F_OK) == 0)
			return true;
	}
	return fnmatch("user-[0-9]*.slice", unit, 0) == 0;
}

void targets_warn(const struct policy *policy)
{
	_cleanup_(strings_clear) strings warnings = {};

	attach_lint(policy, &warnings);
	for_each(entry, &policy->lists[LIST_ATTACH]) {
		_cleanup_free_ char *cgroup = likely_cgroup(entry), *warning = NULL;
		_cleanup_close_ int found = cgroup_open(cgroup);

		if (found != -ENOENT || attach_target_is_suspect(entry->text) ||
		    (entry->text[0] != '/' && has_unit_file(basename(cgroup))))
			continue;
		set_message_at(&warning, &entry->origin,
		               "warning: %s binds nothing yet, as there is no such cgroup%s",
		               entry->text, entry->text[0] == '/' ? "" : " or unit file");
		vec_push(&warnings, TAKE_PTR(warning));
	}
	for_each(warning, &warnings)
		log_plain(*warning);
}

static bool is_confined(const struct daemon *daemon, const char *cgroup)
{
	for (const struct attachment *each = daemon->attachments;
	     each < daemon->attachments + MAX_ATTACHED; each++)
		if (each->plan && !each->plan->policy->guard &&
		    attach_find_target(each->plan->policy, cgroup))
			return true;
	return false;
}

static int refuse_lockout(const struct entry *entry, const char *who)
{
	_cleanup_free_ char *error = NULL;

	set_message_at(&error, &entry->origin,
	               "%s holds %s, which would lose root's privileges and could not undo "
	               "this; for a guard add 'default: allow', or else reload with --force",
	               entry->text, who);
	log_plain(error);
	return -EDEADLK;
}

static int check_lockout(const struct daemon *daemon, const struct pending_policy *pending,
                         const char *caller)
{
	const struct policy *policy = pending->plan->policy;
	const struct entry *found = caller ? attach_find_target(policy, caller) : NULL;

	if (found)
		return refuse_lockout(found, "this command and its shell");
	found = attach_find_target(policy, ROOT_LOGINS);
	if (found && !is_confined(daemon, ROOT_LOGINS))
		return refuse_lockout(found, "root's logins");
	for_each_target(entry, pending) {
		_cleanup_free_ char *cgroup = NULL;

		if (!attach_target_serves_logins(entry->text))
			continue;
		cgroup = likely_cgroup(entry);
		if (!is_confined(daemon, cgroup))
			return refuse_lockout(entry, "a service that logins need");
	}
	return 0;
}

int targets_check_lockout(const struct daemon *daemon, const pending_policies *list,
                          const char *caller)
{
	for_each(pending, list) {
		int r = pending->plan->policy->guard ? 0 : check_lockout(daemon, pending, caller);

		if (r < 0)
			return r;
	}
	return 0;
}

/* Of two policies on one cgroup, the one whose file sorts first is the outer. */
static bool encloses(const struct pending_policy *outer, const struct pending_policy *inner)
{
	for_each_target(entry, inner) {
		_cleanup_free_ char *cgroup = likely_cgroup(entry), *parent = path_parent(cgroup);

		if (binds(outer, outer < inner ? cgroup : parent))
			return true;
	}
	return false;
}

bool targets_overlap(const struct pending_policy *a, const struct pending_policy *b)
{
	return encloses(a, b) || encloses(b, a);
}

int targets_check(const struct daemon *daemon, const pending_policies *list)
{
	_cleanup_free_ char *error = NULL;

	for_each(pending, list) {
		for_each_target(entry, pending) {
			_cleanup_free_ char *cgroup = likely_cgroup(entry);
			int count = 0;

			for_each(other, list)
				count += binds(other, cgroup);
			if (count > MAX_LAYERS)
				set_message_at(&error, &entry->origin,
				               "more than %d policies bind %s, which is the limit",
				               MAX_LAYERS, cgroup);
			if (!pending->plan->policy->guard &&
			    (path_within(daemon->cgroup, cgroup) || streq(cgroup, "/init.scope")))
				set_message_at(&error, &entry->origin,
				               "%s holds the daemon or systemd, which cannot work "
				               "in a sandbox; "
				               "name a narrower cgroup, or make this a guard with "
				               "'default: allow'",
				               cgroup);
		}
	}
	if (error)
		log_plain(error);
	return error ? -EINVAL : 0;
}

/* A proxy connects for its policy's processes, so it is bound by whatever else binds them. */
static int bind_proxy(const struct daemon *daemon, const pending_policies *list,
                      const struct pending_policy *pending)
{
	_cleanup_free_ char *cgroup = proxy_cgroup(daemon, pending->attachment);
	int r;

	for_each(other, list) {
		if (other == pending || !(encloses(other, pending) ||
		                          (other->config.guard && encloses(pending, other))))
			continue;
		r = kernel_add_name(&daemon->kernel, cgroup, index_of(daemon, other->attachment));
		if (r < 0)
			return r;
	}
	return 0;
}

int targets_publish(const struct daemon *daemon, const pending_policies *list)
{
	int r;

	for_each(pending, list) {
		for_each_target(entry, pending) {
			_cleanup_free_ char *target = attach_target_path(entry->text);

			r = kernel_add_name(&daemon->kernel, target,
			                    index_of(daemon, pending->attachment));
			if (r < 0)
				return r;
		}
		for_each(uid, &pending->exempt) {
			r = kernel_add_exemption(&daemon->kernel,
			                         index_of(daemon, pending->attachment), *uid);
			if (r < 0)
				return r;
		}
		if (pending->config.guard)
			continue;
		r = bind_proxy(daemon, list, pending);
		if (r < 0)
			return r;
	}
	return 0;
}

/* A unit asserts that its marker exists, and so does not start unconfined. */
void targets_write_markers(const pending_policies *list)
{
	_cleanup_(globfree) glob_t old = {};
	_cleanup_(strings_clear) strings marks = {};

	mkdir(ATTACHED_UNITS, 0755);
	glob(ATTACHED_UNITS "/*", 0, NULL, &old);
	for_each(pending, list) {
		for_each_target(entry, pending) {
			_cleanup_free_ char *target = attach_target_path(entry->text);
			_cleanup_free_ char *usual = attach_target_path(basename(target));

			if (streq(target, usual) && *basename(target))
				mkdir(vec_push(&marks,
				               xformat(ATTACHED_UNITS "/%s", basename(target))),
				      0755);
		}
	}
	vec_push(&marks, NULL);
	for (size_t i = 0; i < old.gl_pathc; i++)
		if (text_index(old.gl_pathv[i], (const char *const *)marks.items) < 0)
			rmdir(old.gl_pathv[i]);
}
