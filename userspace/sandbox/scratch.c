// SPDX-License-Identifier: GPL-2.0-only
/* Only the kernel knows which entries a sandbox made. Whatever it does not vouch for stays. */

#include "sandbox/session.h"

#include "base/file.h"
#include <fcntl.h>
#include <fts.h>
#include <sys/stat.h>
#include <sys/xattr.h>

static bool is_leftover(const struct session *session, const FTSENT *entry)
{
	char question[sizeof(MADE_XATTR) + 16];
	struct cursor cursor;

	snprintf(question, sizeof(question), MADE_XATTR "%04u", session->tenancy.lease.slot);
	if (lgetxattr(entry->fts_accpath, question, NULL, 0) >= 0 || errno != MADE_ERRNO)
		return false;
	/* It may have been saved under a name that the policy lets last. */
	return tables_walk(&session->plan->ruleset.tables, entry->fts_path,
	                   S_ISDIR(entry->fts_statp->st_mode), &cursor) &&
	       !cursor.rule[PATH_WRITE];
}

static void clear_directory(const struct session *session, char *path)
{
	FTS *tree = fts_open((char *[]){path, NULL}, FTS_PHYSICAL | FTS_XDEV, NULL);
	FTSENT *entry;

	while (tree && (entry = fts_read(tree))) {
		if (entry->fts_level == FTS_ROOTLEVEL)
			continue;
		if (!is_leftover(session, entry))
			fts_set(tree, entry, FTS_SKIP);
		else if (entry->fts_info == FTS_D)
			directory_unlock(entry->fts_accpath, entry->fts_statp->st_mode);
		else
			remove(entry->fts_accpath);
	}
	if (tree)
		fts_close(tree);
}

static int clear_all(void *context)
{
	struct session *session = context;
	struct plan *plan = session->plan;

	if (chdir("/") < 0)
		return last_error();
	for_each(entry, &plan->policy.lists[PATH_SCRATCH]) {
		_cleanup_free_ char *path = plan_place(plan, entry);

		if (path && !policy_is_ephemeral(&plan->policy))
			clear_directory(session, path);
	}
	return tree_remove(session->tenancy.lease.tmpdir);
}

void scratch_clear(struct session *session)
{
	const char *tmpdir = session->tenancy.lease.tmpdir;
	int r;

	if (!session->plan->policy.lists[PATH_SCRATCH].count && rmdir(tmpdir) == 0)
		return;
	r = user_do(&session->plan->user, clear_all, session);
	if (r < 0)
		log_message(-r, "cannot remove all of %s: %m", tmpdir);
}
