// SPDX-License-Identifier: GPL-2.0-only

#include "run/ephemeral/refs.h"

#define MAX_REF_FILE 4096
#define MAX_PACKED_REFS (256 << 20)

bool ref_name_is_valid(const char *name)
{
	static const char *const forbidden[] = {"..", "/.", "//", "@{", ".lock/"};

	for (const unsigned char *byte = (const unsigned char *)name; *byte; byte++)
		if (*byte <= ' ' || *byte == 0x7f || strchr("~^:?*[\\", *byte))
			return false;
	for (size_t i = 0; i < ELEMENTS(forbidden); i++)
		if (strstr(name, forbidden[i]))
			return false;
	return startswith(name, "refs/") && !endswith(name, "/") && !endswith(name, ".") &&
	       !endswith(name, ".lock");
}

bool object_id_is_valid(const char *text, size_t length)
{
	return text && strspn(text, "0123456789abcdef") == length && !text[length];
}

char *ref_file_read(const struct overlays *overlays, enum layer layer, const char *path)
{
	char *text = NULL;

	if (layer_read(overlays, layer, path, MAX_REF_FILE, &text, NULL) >= 0)
		text[strcspn(text, "\n")] = 0;
	return text;
}

static void set_ref(json_t *refs, const char *name, const char *value)
{
	json_object_set_new_nocheck(refs, name, must(json_string_nocheck(value)));
}

static int read_packed(const struct overlays *overlays, enum layer layer, const char *git,
                       json_t *refs)
{
	_cleanup_free_ char *path = path_join(git, "packed-refs"), *text = NULL;
	int r = layer_read(overlays, layer, path, MAX_PACKED_REFS, &text, NULL);

	if (r < 0)
		return r == -ENOENT ? 0 : r;
	for (char *rest = text, *name; (name = strsep(&rest, "\n"));) {
		const char *value = strsep(&name, " ");

		if (name && *value != '#')
			set_ref(refs, name, value);
	}
	return 0;
}

// NOLINTNEXTLINE(misc-no-recursion): no deeper than PATH_MAX allows
static int read_loose(const struct overlays *overlays, enum layer layer, const char *git,
                      const char *name, json_t *refs)
{
	_cleanup_free_ char *path = path_join(git, name);
	_cleanup_free_ char *value = ref_file_read(overlays, layer, path);
	_cleanup_(strings_clear) strings names = {};
	int r;

	if (value) {
		set_ref(refs, name, value);
		return 0;
	}
	r = layer_list(overlays, layer, path, &names);
	for_each(entry, &names) {
		_cleanup_free_ char *inner = path_join(name, *entry);

		if (r >= 0)
			r = read_loose(overlays, layer, git, inner, refs);
	}
	return r;
}

int refs_read(const struct overlays *overlays, enum layer layer, const char *git, json_t **ret)
{
	json_auto_t *refs = must(json_object());
	int r = read_packed(overlays, layer, git, refs);

	if (r < 0)
		return r;
	r = read_loose(overlays, layer, git, "refs", refs);
	if (r < 0)
		return r;
	*ret = json_incref(refs);
	return 0;
}
