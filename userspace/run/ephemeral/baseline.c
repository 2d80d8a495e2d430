// SPDX-License-Identifier: GPL-2.0-only
/* The notes are appended to a memfd of `run`'s, as "HOST SANDBOX PATH" and a NUL. */

#include "run/ephemeral/baseline.h"

#include "base/file.h"
#include <inttypes.h>

enum side {
	SIDE_HOST,
	SIDE_SANDBOX
};

/* The inode number is left out. overlayfs changes a copy's when the host replaces the original. */
uint64_t file_stamp(const struct stat *status)
{
	const uint64_t parts[] = {status->st_mode, status->st_size, status->st_ctim.tv_sec,
	                          status->st_ctim.tv_nsec};
	uint64_t hash = 0;

	for (size_t i = 0; i < ELEMENTS(parts); i++)
		hash = (hash ^ hash >> 32 ^ parts[i]) * 0x9e3779b97f4a7c15;
	return status->st_mode ? hash | 1 : 0;
}

static void remember(struct baseline *baseline, const char *path, uint64_t host, uint64_t sandbox)
{
	json_object_set_new_nocheck(baseline->notes, path,
	                            must(json_pack("[II]", (json_int_t)host, (json_int_t)sandbox)));
}

static uint64_t noted_stamp(const struct baseline *baseline, const char *path, enum side side)
{
	json_t *stamp = json_array_get(json_object_get(baseline->notes, path), side);

	return stamp ? (uint64_t)json_integer_value(stamp) : UNKNOWN_STAMP;
}

int baseline_open(struct baseline *baseline, const struct overlays *overlays)
{
	_cleanup_free_ char *text = NULL;
	size_t size;
	int r;

	*baseline = (struct baseline){.overlays = overlays, .notes = must(json_object())};
	if (fcntl(overlays->notes, F_SETLKW, &(struct flock){.l_type = F_WRLCK}) < 0 ||
	    lseek(overlays->notes, 0, SEEK_SET) < 0)
		return last_error();
	r = fd_read(overlays->notes, SIZE_MAX / 2, &text, &size);
	if (r < 0)
		return r;
	for (char *note = text; note < text + size; note += strlen(note) + 1) {
		uint64_t host = strtoull(note, &note, 16), sandbox = strtoull(note, &note, 16);

		remember(baseline, note + (*note == ' '), host, sandbox);
	}
	return 0;
}

int baseline_note(struct baseline *baseline, const char *path, uint64_t host, uint64_t sandbox)
{
	_cleanup_free_ char *note = xformat("%" PRIx64 " %" PRIx64 " %s", host, sandbox, path);

	remember(baseline, path, host, sandbox);
	return write(baseline->overlays->notes, note, strlen(note) + 1) < 0 ? last_error() : 0;
}

int baseline_note_host(struct baseline *baseline, const char *path, uint64_t host)
{
	return baseline_note(baseline, path, host, noted_stamp(baseline, path, SIDE_SANDBOX));
}

bool baseline_has(const struct baseline *baseline, const char *path)
{
	return json_object_get(baseline->notes, path);
}

bool baseline_is_later(const struct baseline *baseline, struct timespec time)
{
	struct timespec since = baseline->overlays->since;

	return (COMPARE(time.tv_sec, since.tv_sec) ?: COMPARE(time.tv_nsec, since.tv_nsec)) > 0;
}

bool baseline_host_has_changed(const struct baseline *baseline, const char *path,
                               const struct stat *host)
{
	if (baseline_has(baseline, path))
		return noted_stamp(baseline, path, SIDE_HOST) != file_stamp(host);
	return host->st_mode && baseline_is_later(baseline, host->st_ctim);
}

bool baseline_sandbox_has_changed(const struct baseline *baseline, const char *path,
                                  const struct stat *sandbox)
{
	return noted_stamp(baseline, path, SIDE_SANDBOX) != file_stamp(sandbox);
}

/*
 * An entry that the sandbox does not see lies in a directory that it has removed, and perhaps made
 * again. Or the host has made the entry later, in a directory that the sandbox had made first.
 */
static bool was_removed(const struct baseline *baseline, const char *path)
{
	struct statx status;

	if (baseline_has(baseline, path) ||
	    statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_CTIME | STATX_BTIME, &status) < 0)
		return true;
	if (!(status.stx_mask & STATX_BTIME))
		status.stx_btime = status.stx_ctime;
	return !baseline_is_later(baseline, (struct timespec){.tv_sec = status.stx_btime.tv_sec,
	                                                      .tv_nsec = status.stx_btime.tv_nsec});
}

int baseline_list_touched(const struct baseline *baseline, const char *path, strings *out)
{
	_cleanup_(strings_clear) strings on_host = {}, in_sandbox = {};
	const struct overlays *overlays = baseline->overlays;
	int r = layer_list(overlays, LAYER_SANDBOX, path, &in_sandbox);

	if (r < 0)
		return r;
	r = layer_list(overlays, LAYER_UPPER, path, out);
	if (r < 0)
		return r;
	r = layer_list(overlays, LAYER_HOST, path, &on_host);
	if (r < 0)
		return r;
	for_each(name, &on_host) {
		_cleanup_free_ char *entry = NULL;

		if (names_have(&in_sandbox, *name))
			continue;
		entry = path_join(path, *name);
		if (was_removed(baseline, entry))
			vec_push(out, TAKE_PTR(*name));
	}
	names_sort(out);
	return 0;
}

void baseline_clear(struct baseline *baseline)
{
	json_decref(TAKE_PTR(baseline->notes));
}
