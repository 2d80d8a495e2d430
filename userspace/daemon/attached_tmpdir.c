// SPDX-License-Identifier: GPL-2.0-only
/*
 * The directories are not in /tmp. There any user could take the name first, PrivateTmp= would hide
 * them, and systemd-tmpfiles would remove them at boot, after the daemon has made them.
 */

#include "daemon/attached_tmpdir.h"

#include "base/file.h"
#include "daemon/targets.h"
#include <sys/stat.h>

static char *tmpdir_of(const char *name)
{
	return path_absolute(ATTACHED_TMPDIRS, name);
}

/* Each of a process's policies must allow its TMPDIR, so those that share processes share these. */
void attached_tmpdirs_list(const pending_policies *list, const struct pending_policy *pending,
                           strings *out)
{
	for_each(other, list)
		if (!pending->plan->policy->guard && !other->plan->policy->guard &&
		    (other == pending || targets_overlap(pending, other)))
			vec_push(out, tmpdir_of(other->name));
}

/* A slice's units may run as any user, so the mode is that of /tmp. */
static int make_shared_directory(const char *path)
{
	_cleanup_close_ int directory = -EBADF;

	if (mkdir(path, 0700) < 0 && errno != EEXIST)
		return last_error();
	directory = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	return directory < 0 || fchmod(directory, 01777) < 0 ? last_error() : 0;
}

void attached_tmpdir_make(const char *name)
{
	_cleanup_free_ char *parent = path_parent(ATTACHED_TMPDIRS),
			    *grandparent = path_parent(parent), *path = tmpdir_of(name);
	int r;

	mkdir(grandparent, 0755);
	mkdir(parent, 0755);
	mkdir(ATTACHED_TMPDIRS, 0755);
	r = make_shared_directory(path);
	if (r < 0)
		log_message(-r, "warning: cannot make %s, the TMPDIR of %s: %m", path, name);
}

void attached_tmpdir_remove(const char *name)
{
	_cleanup_free_ char *path = tmpdir_of(name);

	rmdir(path);
}
