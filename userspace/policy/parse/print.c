// SPDX-License-Identifier: GPL-2.0-only

#include "base/text.h"
#include "policy/model/destination.h"
#include "policy/parse/schema.h"

#define COMMENT_COLUMN 52

static void print_line(FILE *out, const char *lead, const char *text, const struct origin *origin)
{
	_cleanup_free_ char *quoted = text_yaml_string(text);
	_cleanup_free_ char *where = origin->file ? origin_format(origin) : NULL;
	int width = fprintf(out, "%s %s", lead, quoted);

	if (where) {
		replace(&where, text_printable(where));
		fprintf(out, "%*s  # %s", width < COMMENT_COLUMN ? COMMENT_COLUMN - width : 0, "",
		        where);
	}
	fputc('\n', out);
}

static bool has_entries(const struct policy *policy, int list)
{
	for_each(entry, &policy->lists[list_that_holds(list)])
		if (entry->is_checked == (list == LIST_CHECKED))
			return true;
	return false;
}

static bool is_used(const struct policy *policy, const struct key *key)
{
	if (key->type == KEY_SETTING)
		return policy->settings[key->slot].text;
	if (key->type == KEY_LIST && key->slot == PATH_READ)
		return policy->limits_reading;
	return (key->type == KEY_LIST || key->type == KEY_VARIABLES) &&
	       has_entries(policy, key->slot);
}

static void print_variables(const entries *set, FILE *out)
{
	for_each(entry, set) {
		size_t length = strcspn(entry->text, "=");
		_cleanup_free_ char *name = xstrndup(entry->text, length);
		bool overridden = false;

		for (const struct entry *later = entry + 1; later < set->items + set->count;
		     later++)
			overridden |= strncmp(later->text, entry->text, length + 1) == 0;
		replace(&name, text_yaml_string(name));
		replace(&name, xformat("    %s:", name));
		if (!overridden)
			print_line(out, name, entry->text + length + 1, &entry->origin);
	}
}

static void print_key(const struct policy *policy, const struct key *key, const char *indent,
                      FILE *out)
{
	_cleanup_free_ char *lead = xformat("%s%s:", indent, key->name);

	if (key->type == KEY_SETTING) {
		const struct entry *setting = &policy->settings[key->slot];
		_cleanup_free_ char *text = key->slot == SETTING_UPSTREAM
		                                    ? upstream_redact(setting->text)
		                                    : xstrdup(setting->text);

		print_line(out, lead, text,
		           key->slot == SETTING_NAME ? &(struct origin){} : &setting->origin);
		return;
	}
	fprintf(out, "%s%s\n", lead, has_entries(policy, key->slot) ? "" : " []");
	if (key->type == KEY_VARIABLES) {
		print_variables(&policy->lists[key->slot], out);
		return;
	}
	replace(&lead, xformat("%s  -", indent));
	for_each(entry, &policy->lists[list_that_holds(key->slot)])
		if (entry->is_checked == (key->slot == LIST_CHECKED))
			print_line(out, lead, entry->text, &entry->origin);
}

static void print_field(const struct credential *credential, const struct key *key,
                        const char *indent, FILE *out)
{
	const entries *values = &credential->fields[key->slot];
	_cleanup_free_ char *lead = xformat("%s%s:", indent, key->name);

	if (key->type == KEY_FIELDS &&
	    (values->count || (key->slot == FIELD_REQUESTS && credential->has_requests))) {
		fprintf(out, "%s%s\n", lead, values->count ? "" : " []");
		replace(&lead, xformat("%s  -", indent));
	}
	for_each(value, values)
		print_line(out, lead, value->text, &value->origin);
}

static bool has_any_field(const struct credential *credential, const struct key *keys)
{
	while (keys->name && !credential->fields[keys->slot].count)
		keys++;
	return keys->name;
}

static void print_credential(const struct credential *credential, FILE *out)
{
	for (const struct key *key = credential_keys; key->name; key++) {
		if (!key->keys) {
			print_field(credential, key, key == credential_keys ? "  - " : "    ", out);
		} else if (has_any_field(credential, key->keys)) {
			fprintf(out, "    %s:\n", key->name);
			for (const struct key *inner = key->keys; inner->name; inner++)
				print_field(credential, inner, "      ", out);
		}
	}
}

void policy_print(const struct policy *policy, FILE *out)
{
	fputs("version: 1\n", out);
	for (const struct key *key = policy_keys; key->name; key++) {
		bool opened = false;

		if (is_used(policy, key))
			print_key(policy, key, "", out);
		if (key->type == KEY_CREDENTIALS && policy->credentials.count) {
			fprintf(out, "%s:\n", key->name);
			for_each(credential, &policy->credentials)
				print_credential(credential, out);
		}
		for (const struct key *inner = key->keys; inner && inner->name; inner++) {
			if (!is_used(policy, inner))
				continue;
			if (!opened)
				fprintf(out, "%s:\n", key->name);
			opened = true;
			print_key(policy, inner, "  ", out);
		}
	}
}
