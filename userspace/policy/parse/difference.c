// SPDX-License-Identifier: GPL-2.0-only

#include "policy/parse/difference.h"

#include "policy/parse/schema.h"

/* Appends "PREFIXKEY: VALUE" for each value beneath these keys, which may be a credential's. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as the schema
static void flatten(const struct policy *policy, const struct credential *credential,
                    const struct key *keys, const char *prefix, strings *out)
{
	for (const struct key *key = keys; key->name; key++) {
		_cleanup_free_ char *name = xformat("%s%s", prefix, key->name),
				    *inner = xformat("%s.", name);

		if (key->type == KEY_CREDENTIALS) {
			for_each(each, &policy->credentials) {
				replace(&inner, xformat("%s.%s.", name,
				                        each->fields[FIELD_NAME].items->text));
				flatten(policy, each, credential_keys, inner, out);
			}
		} else if (key->keys) {
			flatten(policy, credential, key->keys, inner, out);
		} else if (credential) {
			for_each(entry, &credential->fields[key->slot])
				vec_push(out, xformat("%s: %s", name, entry->text));
			if (key->slot == FIELD_REQUESTS && credential->has_requests &&
			    !credential->fields[key->slot].count)
				vec_push(out, xformat("%s: []", name));
		} else if (key->type == KEY_LIST || key->type == KEY_VARIABLES) {
			for_each(entry, &policy->lists[list_that_holds(key->slot)])
				if (entry->is_checked == (key->slot == LIST_CHECKED))
					vec_push(out, xformat("%s: %s", name, entry->text));
			if (key->slot == PATH_READ && policy->limits_reading &&
			    !policy->lists[PATH_READ].count)
				vec_push(out, xformat("%s: []", name));
		} else if (key->type == KEY_SETTING && policy->settings[key->slot].origin.line) {
			const char *text = policy->settings[key->slot].text;
			_cleanup_free_ char *shown = key->slot == SETTING_UPSTREAM
			                                     ? upstream_redact(text)
			                                     : xstrdup(text);

			vec_push(out, xformat("%s: %s", name, shown));
		}
	}
}

static int compare_texts(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

/* Appends the texts of a sorted list that another lacks, each once. */
static void add_missing(const strings *list, const strings *other, char sign, strings *out)
{
	for_each(text, list)
		if ((text == list->items || !streq(text[-1], *text)) &&
		    (!other->count ||
		     !bsearch(text, other->items, other->count, sizeof(*text), compare_texts)))
			vec_push(out, xformat("%c %s", sign, *text));
}

void policy_difference(const struct policy *before, const struct policy *after, strings *out)
{
	_cleanup_(strings_clear) strings old = {}, new = {};

	flatten(before, NULL, policy_keys, "", &old);
	flatten(after, NULL, policy_keys, "", &new);
	vec_sort(&old, compare_texts);
	vec_sort(&new, compare_texts);
	add_missing(&old, &new, '-', out);
	add_missing(&new, &old, '+', out);
}
