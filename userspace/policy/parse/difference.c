// SPDX-License-Identifier: GPL-2.0-only

#include "policy/parse/difference.h"

/* Visits each value beneath these keys, which may be a credential's. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as the schema
static void walk(const struct policy *policy, const struct credential *credential,
                 const struct key *keys, const char *prefix, policy_value_fn *visit, void *context)
{
	for (const struct key *key = keys; key->name; key++) {
		_cleanup_free_ char *name = xformat("%s%s", prefix, key->name),
				    *inner = xformat("%s.", name);

		if (key->type == KEY_CREDENTIALS) {
			for_each(each, &policy->credentials) {
				replace(&inner, xformat("%s.%s.", name,
				                        each->fields[FIELD_NAME].items->text));
				walk(policy, each, credential_keys, inner, visit, context);
			}
		} else if (key->keys) {
			walk(policy, credential, key->keys, inner, visit, context);
		} else if (credential) {
			for_each(entry, &credential->fields[key->slot])
				visit(key, name, entry->text, context);
			if (key->slot == FIELD_REQUESTS && credential->has_requests &&
			    !credential->fields[key->slot].count)
				visit(key, name, "[]", context);
		} else if (key->type == KEY_LIST || key->type == KEY_VARIABLES) {
			for_each(entry, &policy->lists[list_that_holds(key->slot)])
				if (entry->is_checked == (key->slot == LIST_CHECKED))
					visit(key, name, entry->text, context);
			if (key->slot == PATH_READ && policy->limits_reading &&
			    !policy->lists[PATH_READ].count)
				visit(key, name, "[]", context);
		} else if (key->type == KEY_SETTING && policy->settings[key->slot].origin.line) {
			const char *text = policy->settings[key->slot].text;
			_cleanup_free_ char *shown = key->slot == SETTING_UPSTREAM
			                                     ? upstream_redact(text)
			                                     : xstrdup(text);

			visit(key, name, shown, context);
		}
	}
}

void policy_for_each_value(const struct policy *policy, policy_value_fn *visit, void *context)
{
	walk(policy, NULL, policy_keys, "", visit, context);
}

static void add_line(const struct key *key, const char *name, const char *value, void *lines)
{
	vec_push((strings *)lines, xformat("%s: %s", name, value));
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

	policy_for_each_value(before, add_line, &old);
	policy_for_each_value(after, add_line, &new);
	vec_sort(&old, compare_texts);
	vec_sort(&new, compare_texts);
	add_missing(&old, &new, '-', out);
	add_missing(&new, &old, '+', out);
}
