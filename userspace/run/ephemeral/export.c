// SPDX-License-Identifier: GPL-2.0-only
/* Implements --export. The work is done as the user, who controls what is in the overlays. */

#include "run/ephemeral/overlay.h"

#include "base/file.h"
#include "host/run_as_user.h"
#include "run/ephemeral/commits.h"
#include "run/ephemeral/report.h"
#include "run/output_file.h"
#include <fcntl.h>
#include <sys/stat.h>

struct export_params {
	const struct plan *plan;
	const struct overlays *overlays;
	const char *id, *file;
	bool quiet;
	struct changes *changes;
};

/* Writes the patch, or the bundle. Fails only if the output file cannot be written. */
static int write_output(struct export_params *export, const char *path, bool bundle)
{
	int fd = output_file_open(export->plan, path);
	FILE *out;

	if (fd < 0)
		return fd;
	out = must(fdopen(fd, "w"));
	if (bundle)
		commits_write_bundle(export->changes, out);
	else
		changes_write_patch(export->changes, out);
	if (fflush(out) == 0 && !ferror(out))
		return fclose(out) == 0 ? 0 : last_error();
	fd = last_error();
	/* A truncated patch would still apply, and look complete. */
	if (ftruncate(fileno(out), 0) < 0 && errno != EINVAL)
		log_message(errno, "%s is incomplete: %m", path);
	fclose(out);
	return fd;
}

/* Returns a path to try if the user's file cannot be written, or NULL after the last. */
static char *fallback_path(const struct export_params *export, size_t index)
{
	const char *directories[] = {"/var/tmp", export->plan->scope.home, "/tmp", "/dev/shm"};

	return index < ELEMENTS(directories)
	               ? xformat("%s/cordon-%s.patch", directories[index], export->id)
	               : NULL;
}

/* Sets *path to where the patch has gone. */
static int write_patch(struct export_params *export, char **path)
{
	_cleanup_free_ char *fallback = NULL;
	int r = write_output(export, *path, false);

	for (size_t i = 0; r < 0 && (replace(&fallback, fallback_path(export, i)), fallback); i++) {
		_cleanup_close_ int fresh =
			open(fallback, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

		if (fresh >= 0 && write_output(export, fallback, false) >= 0) {
			log_message(-r, "cannot write %s: %m; the changes are kept in %s", *path,
			            fallback);
			replace(path, TAKE_PTR(fallback));
			return 0;
		}
		if (fresh >= 0)
			unlink(fallback);
	}
	return r;
}

/* A patch has the files as they ended up. The commits that led there need a file of their own. */
static void write_bundle(struct export_params *export, const char *patch)
{
	_cleanup_free_ char *path = path_is_descriptor(patch)
	                                    ? xformat("/var/tmp/cordon-%s.bundle", export->id)
	                                    : xformat("%s.bundle", patch);
	int r = write_output(export, path, true);

	if (r < 0)
		log_message(r, "cannot write the commits to %s: %m", path);
	else if (!export->quiet)
		log_notice("the commits are in %s, which `git fetch` and `git pull` take", path);
}

static int find_changes(const struct export_params *export, struct changes *changes)
{
	int r;

	*changes = (struct changes){
		.plan = export->plan, .overlays = export->overlays, .id = export->id};
	r = baseline_open(&changes->baseline, export->overlays);
	return r < 0 ? r : changes_find(changes);
}

static int export_as_user(void *context)
{
	struct export_params *export = context;
	_cleanup_free_ char *path = path_absolute(export->plan->scope.directory, export->file);
	_cleanup_(changes_clear) struct changes changes = {};
	sigset_t none;
	int r;

	/* An export may take long, so SIGINT and SIGTERM can interrupt it, but a hang-up cannot. */
	signal(SIGHUP, SIG_IGN);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	export->changes = &changes;
	r = find_changes(export, &changes);
	if (r < 0)
		return r;
	r = write_patch(export, &path);
	if (r < 0)
		return r;
	changes_log_omissions(&changes, export->quiet);
	changes_log_conflicts(&changes);
	if (changes.commits.count)
		write_bundle(export, path);
	return 0;
}

static int empty_patch(void *context)
{
	struct export_params *export = context;
	_cleanup_free_ char *path = path_absolute(export->plan->scope.directory, export->file);
	struct stat status;
	char *fallback;
	int fd;

	for (size_t i = 0; (fallback = fallback_path(export, i)); i++) {
		unlink(fallback);
		free(fallback);
	}
	if (stat(path, &status) < 0)
		return 0;
	if (path_is_descriptor(path) || !S_ISREG(status.st_mode))
		return -ESPIPE;
	fd = output_file_open(export->plan, path);
	return fd < 0 ? fd : close(fd);
}

void overlays_export(const struct overlays *overlays, const struct plan *plan, const char *id,
                     const char *file, bool quiet)
{
	struct export_params export = {
		.plan = plan, .overlays = overlays, .id = id, .file = file, .quiet = quiet};
	int r = run_as_user(&plan->user, export_as_user, &export);

	if (r == -EINTR)
		log_notice("the export was cut short, so %s is %s", file,
		           run_as_user(&plan->user, empty_patch, &export) ? "incomplete"
		                                                          : "left empty");
	else if (r < 0)
		log_message(-r, "cannot write %s, nor keep the changes anywhere else: %m", file);
}
