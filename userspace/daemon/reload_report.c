// SPDX-License-Identifier: GPL-2.0-only

#include "daemon/reload_report.h"

#include "backend/bpf/attach.h"
#include "backend/bpf/detach.h"
#include "base/file.h"
#include "base/process.h"
#include "base/text.h"
#include "host/cgroup.h"
#include "policy/parse/difference.h"
#include <fts.h>

#define MAX_CHANGES_IN_EVENT 10 /* of each policy */
#define MAX_NAMES_SHOWN 20

DEFINE_CLEANUP(FTS *, fts_close)

/* The running processes that one policy would bind. */
struct bound {
	size_t processes;
	strings users, cgroups;
};

/* Appends a policy's changes, and returns a word for them all, or NULL if it is as before. */
static const char *compare(const struct daemon *daemon, const struct pending_policy *pending,
                           strings *changes)
{
	const struct attachment *in_force = attached_find(daemon, pending->name);
	const struct plan *before = in_force ? in_force->plan : NULL;

	policy_difference(before ? &before->written : &(struct policy){}, &pending->plan->written,
	                  changes);
	if (!in_force)
		return "added";
	if (!before)
		return "replaced";
	return changes->count ? "changed" : NULL;
}

static void list_removed(const struct daemon *daemon, const pending_policies *list, strings *out)
{
	for (int i = 0; i < MAX_ATTACHED; i++) {
		const struct attachment *attachment = &daemon->attachments[i];
		bool stays = false;

		for_each(pending, list)
			stays |= streq(pending->name, attachment->name);
		if (!stays && attachment_is_in_force(daemon, attachment))
			vec_push(out, xstrdup(attachment->name));
	}
}

static void print_list(FILE *out, const strings *list, size_t most)
{
	for (size_t i = 0; i < list->count && i < most; i++) {
		_cleanup_free_ char *text = text_printable(list->items[i]);

		fprintf(out, "%s%s", i ? ", " : "", text);
	}
	if (list->count > most)
		fprintf(out, " and %zu more", list->count - most);
}

char *reload_summary(const struct daemon *daemon, const pending_policies *list)
{
	_cleanup_(strings_clear) strings removed = {};
	char *text = NULL;
	size_t size;
	FILE *out = must(open_memstream(&text, &size));

	fprintf(out, "%zu attached", list->count);
	for_each(pending, list) {
		_cleanup_(strings_clear) strings changes = {};
		const char *word = compare(daemon, pending, &changes);

		if (!word)
			continue;
		fprintf(out, "; %s %s: ", word, pending->name);
		print_list(out, &changes, MAX_CHANGES_IN_EVENT);
	}
	list_removed(daemon, list, &removed);
	for_each(name, &removed)
		fprintf(out, "; removed %s", *name);
	return must(fclose(out) ? NULL : text);
}

static void add_once(strings *list, const char *text)
{
	if (!strings_have(list, text))
		vec_push(list, xstrdup(text));
}

static void add_process(struct bound *bound, const struct pending_policy *pending,
                        const char *cgroup, const char *pid)
{
	_cleanup_free_ char *path = xformat("/proc/%s/status", pid), *status = NULL, *uid = NULL;
	unsigned long effective;
	char *rest;

	if (file_read_at(AT_FDCWD, path, &status) < 0)
		return;
	strtoul(field_of(status, "Uid:") ?: "", &rest, 10);
	effective = strtoul(rest, NULL, 10);
	if (pending->config.guard && (!effective || uids_have(&pending->exempt, effective)))
		return;
	uid = xformat("%lu", effective);
	bound->processes++;
	add_once(&bound->users, uid);
	if (!bound->cgroups.count || !streq(bound->cgroups.items[bound->cgroups.count - 1], cgroup))
		vec_push(&bound->cgroups, xstrdup(cgroup));
}

static int add_cgroup(const struct daemon *daemon, const pending_policies *list, const char *cgroup,
                      struct bound *bound)
{
	unsigned bank = !kernel_active_bank(&daemon->kernel);
	_cleanup_free_ char *path = xformat("%s%s/cgroup.procs", host_cgroup_root(), cgroup);
	struct slots slots;
	int r = kernel_slots_in_bank(&daemon->kernel, bank, cgroup, &slots);

	if (r < 0)
		return r;
	for (size_t i = 0; i < slots.count; i++) {
		for_each(pending, list) {
			_cleanup_free_ char *pids = NULL;
			char *rest, *pid;

			if (slots.items[i] !=
			    SLOT_ATTACHED(pending->attachment - daemon->attachments, bank))
				continue;
			file_read_at(AT_FDCWD, path, &pids);
			for (rest = pids; (pid = strsep(&rest, "\n")) && rest;)
				add_process(&bound[pending - list->items], pending, cgroup, pid);
		}
	}
	return 0;
}

/* Fills in one struct bound for each policy in the list. */
static int find_bound(const struct daemon *daemon, const pending_policies *list,
                      struct bound *bound)
{
	char *roots[] = {(char *)host_cgroup_root(), NULL};
	_cleanup_(fts_closep) FTS *tree =
		fts_open(roots, FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT | FTS_XDEV, NULL);
	const FTSENT *entry;

	if (!tree)
		return last_error();
	while ((entry = fts_read(tree))) {
		int r;

		if (entry->fts_info != FTS_D || startswith(entry->fts_name, PROXY_CGROUP_PREFIX))
			continue;
		r = add_cgroup(daemon, list,
		               entry->fts_level ? entry->fts_path + strlen(roots[0]) : "/", bound);
		if (r < 0 && r != -ENOENT)
			return r;
	}
	return -errno;
}

static void print_bound(FILE *out, struct bound *bound)
{
	if (!bound->processes) {
		fputs("  binds no running process\n", out);
		return;
	}
	for_each(uid, &bound->users)
		replace(uid, user_name_or_id(strtoul(*uid, NULL, 10)));
	fprintf(out, "  binds %zu running process%s\n    of ", bound->processes,
	        bound->processes == 1 ? "" : "es");
	print_list(out, &bound->users, MAX_NAMES_SHOWN);
	fputs("\n    in ", out);
	print_list(out, &bound->cgroups, MAX_NAMES_SHOWN);
	fputc('\n', out);
}

static void print_policy(FILE *out, const struct daemon *daemon,
                         const struct pending_policy *pending)
{
	_cleanup_(strings_clear) strings changes = {};
	const struct policy *policy = pending->plan->policy;

	fprintf(out, "%s (%s%s): %s\n", pending->name, policy->guard ? "guard" : "deny policy",
	        policy->mode == MODE_AUDIT ? ", audit mode" : "",
	        compare(daemon, pending, &changes) ?: "unchanged");
	for_each(change, &changes) {
		_cleanup_free_ char *text = text_printable(*change);

		fprintf(out, "  %s\n", text);
	}
}

int reload_report(const struct daemon *daemon, const pending_policies *list, char **ret)
{
	_cleanup_(strings_clear) strings removed = {};
	struct bound bound[MAX_ATTACHED] = {};
	_cleanup_free_ char *text = NULL;
	int r = find_bound(daemon, list, bound);
	size_t size;
	FILE *out = must(open_memstream(&text, &size));

	for (size_t i = 0; i < list->count; i++) {
		print_policy(out, daemon, &list->items[i]);
		print_bound(out, &bound[i]);
		strings_clear(&bound[i].users);
		strings_clear(&bound[i].cgroups);
	}
	list_removed(daemon, list, &removed);
	for_each(name, &removed)
		fprintf(out, "%s: removed\n", *name);
	must(fclose(out) ? NULL : text);
	if (r < 0)
		return log_error(r, "cannot tell which processes the policies would bind: %m");
	*ret = TAKE_PTR(text);
	return 0;
}
