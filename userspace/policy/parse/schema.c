// SPDX-License-Identifier: GPL-2.0-only

#include "policy/parse/schema.h"

#include "base/text.h"
#include "base/text_file.h"
#include "policy/model/credential.h"
#include "policy/parse/document.h"
#include "policy/parse/lint.h"

static const struct key file_keys[] = {
	{"read", KEY_LIST, PATH_READ},       {"write", KEY_LIST, PATH_WRITE},
	{"scratch", KEY_LIST, PATH_SCRATCH}, {"readonly", KEY_LIST, PATH_READONLY},
	{"checked", KEY_LIST, LIST_CHECKED}, {"deny", KEY_LIST, PATH_DENY},
	{"hide", KEY_LIST, PATH_HIDE},       {"unhide", KEY_LIST, PATH_UNHIDE},
	{"except", KEY_LIST, PATH_EXCEPT},   {},
};

static const struct key network_keys[] = {
	{"allow", KEY_LIST, LIST_ALLOW},
	{"deny", KEY_LIST, LIST_BLOCK},
	{"sockets", KEY_LIST, PATH_SOCKET},
	{"listen", KEY_SETTING, SETTING_LISTEN},
	{"upstream", KEY_SETTING, SETTING_UPSTREAM},
	{"bypass", KEY_LIST, LIST_BYPASS},
	{"private", KEY_LIST, LIST_PRIVATE},
	{"synthetic", KEY_SETTING, SETTING_SYNTHETIC},
	{},
};

static const struct key env_keys[] = {
	{"drop", KEY_LIST, LIST_DROP},
	{"keep", KEY_LIST, LIST_KEEP},
	{"set", KEY_VARIABLES, LIST_SET},
	{},
};

static const struct key limit_keys[] = {
	{"time", KEY_SETTING, SETTING_TIME},
	{"memory", KEY_SETTING, SETTING_MEMORY},
	{"cpu", KEY_SETTING, SETTING_CPU},
	{"pids", KEY_SETTING, SETTING_PIDS},
	{"io", KEY_SETTING, SETTING_IO},
	{"iops", KEY_SETTING, SETTING_IOPS},
	{},
};

static const struct key ask_keys[] = {
	{"command", KEY_LIST, LIST_ASK_COMMAND},
	{"timeout", KEY_SETTING, SETTING_ASK_TIMEOUT},
	{},
};

static const struct key attach_keys[] = {
	{"cgroups", KEY_LIST, LIST_ATTACH},
	{"exempt_users", KEY_LIST, LIST_EXEMPT_USERS},
	{"exempt_groups", KEY_LIST, LIST_EXEMPT_GROUPS},
	{},
};

static const struct key source_keys[] = {
	{"env", KEY_FIELD, FIELD_FROM_ENV},          {"file", KEY_FIELD, FIELD_FROM_FILE},
	{"command", KEY_FIELDS, FIELD_FROM_COMMAND}, {"systemd", KEY_FIELD, FIELD_FROM_SYSTEMD},
	{"member", KEY_FIELD, FIELD_FROM_MEMBER},    {},
};

static const struct key git_keys[] = {
	{"repos", KEY_FIELDS, FIELD_REPOS},
	{"push", KEY_FIELDS, FIELD_PUSH},
	{},
};

static const struct key aws_keys[] = {
	{"service", KEY_FIELDS, FIELD_AWS_SERVICE},
	{"region", KEY_FIELDS, FIELD_AWS_REGION},
	{"profile", KEY_FIELD, FIELD_AWS_PROFILE},
	{},
};

static const struct key unless_keys[] = {
	{"file", KEY_FIELD, FIELD_UNLESS_FILE},
	{"matches", KEY_FIELD, FIELD_UNLESS_MATCHES},
	{},
};

static const struct key copy_keys[] = {
	{"variable", KEY_FIELD, FIELD_COPY_VARIABLE},
	{"directory", KEY_FIELD, FIELD_COPY_DIRECTORY},
	{"links", KEY_FIELD, FIELD_COPY_LINKS},
	{},
};

static const struct key oauth_keys[] = {
	{"url", KEY_FIELD, FIELD_OAUTH_URL},
	{"refresh", KEY_FIELD, FIELD_OAUTH_REFRESH_TOKEN},
	{"id", KEY_FIELD, FIELD_OAUTH_ID_TOKEN},
	{"expires", KEY_FIELD, FIELD_OAUTH_EXPIRES},
	{},
};

static const struct key ssh_keys[] = {
	{"sign", KEY_LIST, LIST_SSH_SIGN},
	{"hosts", KEY_LIST, LIST_SSH_HOSTS},
	{},
};

const struct key credential_keys[] = {
	{"name", KEY_FIELD, FIELD_NAME},
	{"from", KEY_SECTION, .keys = source_keys},
	{"env", KEY_FIELDS, FIELD_ENV},
	{"hosts", KEY_FIELDS, FIELD_HOSTS},
	{"header", KEY_FIELD, FIELD_HEADER},
	{"basic", KEY_FIELD, FIELD_BASIC},
	{"requests", KEY_FIELDS, FIELD_REQUESTS},
	{"git", KEY_SECTION, .keys = git_keys},
	{"graphql", KEY_FIELDS, FIELD_GRAPHQL},
	{"aws", KEY_SECTION, .keys = aws_keys},
	{"refresh", KEY_FIELD, FIELD_REFRESH},
	{"optional", KEY_FIELD, FIELD_OPTIONAL},
	{"unless", KEY_SECTION, .keys = unless_keys},
	{"gateway", KEY_FIELD, FIELD_GATEWAY},
	{"copy", KEY_SECTION, .keys = copy_keys},
	{"oauth", KEY_SECTION, .keys = oauth_keys},
	{},
};

/* The keys are read in this order. */
const struct key policy_keys[] = {
	{"version", KEY_VERSION},
	{"include", KEY_INCLUDE},
	{"name", KEY_SETTING, SETTING_NAME},
	{"mode", KEY_SETTING, SETTING_MODE},
	{"files", KEY_SECTION, .keys = file_keys},
	{"network", KEY_SECTION, .keys = network_keys},
	{"env", KEY_SECTION, .keys = env_keys},
	{"quiet", KEY_LIST, LIST_QUIET},
	{"credentials", KEY_CREDENTIALS},
	{"ssh", KEY_SECTION, .keys = ssh_keys},
	{"limits", KEY_SECTION, .keys = limit_keys},
	{"ask", KEY_SECTION, .keys = ask_keys},
	{"ephemeral", KEY_SETTING, SETTING_EPHEMERAL},
	{"hide_metadata", KEY_SETTING, SETTING_HIDE_METADATA},
	{"backend", KEY_SETTING, SETTING_BACKEND},
	{"isolation", KEY_SETTING, SETTING_ISOLATION},
	{"kernel", KEY_SETTING, SETTING_KERNEL},
	{"root", KEY_SETTING, SETTING_ROOT},
	{"attach", KEY_SECTION, .keys = attach_keys},
	{"default", KEY_SETTING, SETTING_DEFAULT},
	{},
};

struct reader {
	struct policy *policy;
	const char *label;
	yaml_document_t *document;
	include_fn *include;
	void *context;
	char **error;
	struct credential *credential; /* while one is being read */
	struct suspect_comments comments;
};

static struct origin origin_of(const struct reader *reader, const yaml_node_t *node)
{
	return origin_of_mark(reader->label, node->start_mark);
}

#define fail_at_node(reader, node, ...)                                                            \
	({                                                                                         \
		struct origin origin_ = origin_of(reader, node);                                   \
		fail_at((reader)->error, &origin_, __VA_ARGS__);                                   \
	})

static const yaml_node_t *node_at(const struct reader *reader, int index)
{
	return yaml_document_get_node(reader->document, index);
}

static bool is_plain(const yaml_node_t *node, const char *text)
{
	return node->type == YAML_SCALAR_NODE &&
	       node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
	       streq((const char *)node->data.scalar.value, text);
}

static bool is_absent(const yaml_node_t *node)
{
	return is_plain(node, "") || is_plain(node, "null");
}

static int read_text(const struct reader *reader, const yaml_node_t *node, const char **ret)
{
	if (node->type == YAML_MAPPING_NODE)
		return fail_at_node(
			reader, node,
			"expected one value, but YAML reads this as a mapping; put quotes "
			"round it, as in \"{root}\"");
	if (node->type != YAML_SCALAR_NODE)
		return fail_at_node(
			reader, node,
			"expected one value, but YAML reads this as a list; drop the brackets, "
			"or put quotes round it, as in \"[::1]\"");
	if (is_plain(node, "~"))
		return fail_at_node(reader, node,
		                    "YAML reads a bare ~ as nothing; put quotes round it: \"~\"");
	if (is_absent(node))
		return fail_at_node(reader, node,
		                    "a value is missing; add it, in quotes if it is empty");
	if (memchr(node->data.scalar.value, 0, node->data.scalar.length))
		return fail_at_node(reader, node, "a value holds a NUL; remove it");
	reader->policy->size.value_bytes += node->data.scalar.length;
	if (reader->policy->size.value_bytes > MAX_TOTAL_SIZE)
		return fail_at_node(
			reader, node,
			"with aliases spelled out the values pass 16 MiB, which is the limit");
	*ret = (const char *)node->data.scalar.value;
	return 0;
}

static void note_lint(const struct reader *reader, int list, const char *text,
                      const yaml_node_t *node)
{
	struct origin origin = origin_of(reader, node);
	yaml_scalar_style_t style = node->data.scalar.style;
	enum quoting quoting = QUOTING_NONE;

	if (style == YAML_SINGLE_QUOTED_SCALAR_STYLE)
		quoting = QUOTING_SINGLE;
	else if (style == YAML_DOUBLE_QUOTED_SCALAR_STYLE)
		quoting = QUOTING_DOUBLE;
	else if (style == YAML_PLAIN_SCALAR_STYLE && node->start_mark.line != node->end_mark.line)
		quoting = QUOTING_FOLDED;
	policy_lint_value(reader->policy, list, text, quoting, &origin);
	if (style == YAML_PLAIN_SCALAR_STYLE && list != LIST_NONE && list < PATH_KINDS)
		policy_lint_comment(reader->policy, &reader->comments, text, &origin);
}

static int store(const struct reader *reader, const struct key *key, const yaml_node_t *node,
                 const char *text)
{
	struct origin origin = origin_of(reader, node);

	if (key->type == KEY_VERSION)
		return streq(text, "1")
		               ? 0
		               : fail_at_node(reader, node,
		                              "unknown version '%s'; this cordon reads version: 1",
		                              text);
	if (key->type == KEY_INCLUDE)
		return reader->include(text, origin, reader->context, reader->error);
	if (key->type == KEY_FIELD || key->type == KEY_FIELDS)
		return credential_add(reader->credential, key->slot, text, origin, reader->error);
	if (key->type == KEY_SETTING)
		return policy_set(reader->policy, key->slot, text, origin, reader->error);
	return policy_add(reader->policy, key->slot, text, origin, reader->error);
}

static int read_value(const struct reader *reader, const struct key *key, const yaml_node_t *node)
{
	const char *text;
	int r = read_text(reader, node, &text);

	if (r < 0)
		return r;
	note_lint(reader, key->type == KEY_LIST ? list_that_holds(key->slot) : LIST_NONE, text,
	          node);
	r = store(reader, key, node, text);
	if (r < 0)
		mention_lookalike(text, strlen(text), reader->error);
	return r;
}

/* Reads a list. A single value counts as a list of one. */
static int read_list(const struct reader *reader, const struct key *key, const yaml_node_t *node)
{
	int r = 0;

	if (key->type == KEY_LIST && key->slot == PATH_READ) {
		reader->policy->limits_reading = true;
		if (is_absent(node))
			return fail_at_node(
				reader, node,
				"read has no value; remove the key to read all that is not "
				"denied, or write [] to read nothing");
	}
	if (reader->credential && key->slot == FIELD_REQUESTS) {
		reader->credential->has_requests = true;
		if (is_absent(node))
			return fail_at_node(
				reader, node,
				"requests has no value; list some, or remove the key to "
				"cover every request");
	}
	if (reader->credential && key->slot == FIELD_GRAPHQL)
		reader->credential->has_graphql = true;
	if (is_absent(node))
		return 0;
	if (node->type != YAML_SEQUENCE_NODE)
		return read_value(reader, key, node);
	for (const yaml_node_item_t *item = node->data.sequence.items.start;
	     r >= 0 && item < node->data.sequence.items.top; item++)
		r = read_value(reader, key, node_at(reader, *item));
	return r;
}

#define MAX_VARIABLES 1024

static int read_variables(const struct reader *reader, const struct key *key,
                          const yaml_node_t *node)
{
	const entries *set = &reader->policy->lists[key->slot];
	size_t first = set->count;

	if (is_absent(node))
		return 0;
	if (node->type != YAML_MAPPING_NODE)
		return fail_at_node(reader, node, "set takes names and values, as in {CI: \"1\"}");
	for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start;
	     pair < node->data.mapping.pairs.top; pair++) {
		const yaml_node_t *at = node_at(reader, pair->key);
		_cleanup_free_ char *variable = NULL;
		const char *name, *value;

		if (read_text(reader, at, &name) < 0 ||
		    read_text(reader, node_at(reader, pair->value), &value) < 0)
			return -EINVAL;
		if (!*name || strchr(name, '='))
			return fail_at_node(reader, at,
			                    "'%s' is no variable's name; write NAME: VALUE", name);
		if (set->count >= MAX_VARIABLES)
			return fail_at_node(reader, at,
			                    "more than %d variables, which is the limit",
			                    MAX_VARIABLES);
		variable = xformat("%s=%s", name, value);
		for (size_t i = first; i < set->count; i++)
			if (strncmp(set->items[i].text, variable, strlen(name) + 1) == 0)
				return fail_at_node(reader, at, "%s is set twice; keep one", name);
		note_lint(reader, LIST_KEEP, name, at); /* the same checks as in env.keep */
		note_lint(reader, key->slot, variable, node_at(reader, pair->value));
		if (policy_add(reader->policy, key->slot, variable, origin_of(reader, at),
		               reader->error) < 0)
			return -EINVAL;
	}
	return 0;
}

static const char *section_of(const char *name)
{
	for (const struct key *section = policy_keys; section->name; section++)
		for (const struct key *key = section->keys; key && key->name; key++)
			if (streq(key->name, name))
				return section->name;
	return NULL;
}

static int unknown_key(const struct reader *reader, const yaml_node_t *at, const char *name,
                       const char *const *names)
{
	const char *section = reader->credential ? NULL : section_of(name),
		   *nearest = text_nearest(name, names);
	_cleanup_free_ char *known = xstrdup(names[0]);

	if (streq(name, "<<"))
		return fail_at_node(reader, at, "YAML's << is not read; share rules with include");
	if (strchr(name, ':'))
		return fail_at_node(reader, at, "unknown key '%s'; put a space after its colon",
		                    name);
	if (section)
		return fail_at_node(reader, at, "unknown key '%s' here; indent it under '%s:'",
		                    name, section);
	if (nearest)
		return fail_at_node(reader, at, "unknown key '%s'; did you mean '%s'?", name,
		                    nearest);
	while (*++names)
		replace(&known, xformat("%s, %s", known, *names));
	return fail_at_node(reader, at, "unknown key '%s'; the keys here are %s", name, known);
}

static int expect_keys(const struct reader *reader, const struct key *keys, const yaml_node_t *node)
{
	const char *text =
		node->type == YAML_SCALAR_NODE ? (const char *)node->data.scalar.value : "";
	int r = fail_at_node(reader, node, "expected keys, such as '%s:'%s", keys->name,
	                     strpbrk(text, ":=") ? ", each with a space after its colon" : "");

	mention_lookalike(text, strlen(text), reader->error);
	return r;
}

/* Stores the value of each key of a mapping in `values`, at that key's index in `keys`. */
static int index_keys(const struct reader *reader, const struct key *keys, const yaml_node_t *node,
                      const yaml_node_t *values[MAX_KEYS])
{
	const char *names[MAX_KEYS + 1] = {};

	for (int i = 0; keys[i].name; i++) {
		assert(i < MAX_KEYS);
		names[i] = keys[i].name;
	}
	if (node->type != YAML_MAPPING_NODE)
		return expect_keys(reader, keys, node);
	for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start;
	     pair < node->data.mapping.pairs.top; pair++) {
		const yaml_node_t *at = node_at(reader, pair->key);
		const char *name;
		int i;

		if (read_text(reader, at, &name) < 0)
			return -EINVAL;
		i = text_index(name, names);
		if (i < 0) {
			unknown_key(reader, at, name, names);
			mention_lookalike(name, strlen(name), reader->error);
			return -EINVAL;
		}
		if (values[i])
			return fail_at_node(reader, at, "'%s' is repeated; merge the two", name);
		values[i] = node_at(reader, pair->value);
	}
	return 0;
}

static int read_section(const struct reader *reader, const struct key *keys,
                        const yaml_node_t *node);

// NOLINTNEXTLINE(misc-no-recursion): no deeper than the table of keys
static int read_credentials(const struct reader *reader, const yaml_node_t *node)
{
	struct policy *policy = reader->policy;
	struct reader inner = *reader;
	int r = 0;

	if (is_absent(node))
		return 0;
	if (node->type != YAML_SEQUENCE_NODE)
		return fail_at_node(reader, node,
		                    "credentials is a list; start each with '- name:'");
	for (const yaml_node_item_t *item = node->data.sequence.items.start;
	     r >= 0 && item < node->data.sequence.items.top; item++) {
		struct origin origin = origin_of(reader, node_at(reader, *item));

		vec_push(&policy->credentials, {});
		inner.credential = &policy->credentials.items[policy->credentials.count - 1];
		r = read_section(&inner, credential_keys, node_at(reader, *item));
		if (r >= 0)
			r = credential_finish(policy, &origin, reader->error);
	}
	return r;
}

// NOLINTNEXTLINE(misc-no-recursion): no deeper than the table of keys
static int read_section(const struct reader *reader, const struct key *keys,
                        const yaml_node_t *node)
{
	const yaml_node_t *values[MAX_KEYS] = {};
	int r = index_keys(reader, keys, node, values);

	for (int i = 0; r >= 0 && keys[i].name; i++) {
		const struct key *key = &keys[i];

		if (!values[i] && key->type == KEY_VERSION)
			return fail_at_node(reader, node,
			                    "the version is missing; start with 'version: 1'");
		if (!values[i])
			continue;
		if (reader->credential && key->keys == git_keys)
			reader->credential->has_git = true;
		if (key->type == KEY_SECTION)
			r = is_absent(values[i]) ? 0 : read_section(reader, key->keys, values[i]);
		else if (key->type == KEY_CREDENTIALS)
			r = read_credentials(reader, values[i]);
		else if (key->type == KEY_LIST || key->type == KEY_INCLUDE ||
		         key->type == KEY_FIELDS)
			r = read_list(reader, key, values[i]);
		else if (key->type == KEY_VARIABLES)
			r = read_variables(reader, key, values[i]);
		else
			r = read_value(reader, key, values[i]);
	}
	return r;
}

int schema_read(struct policy *policy, const char *label, const char *text, size_t size,
                include_fn *include, void *context, char **error)
{
	_cleanup_(yaml_document_delete) yaml_document_t document = {};
	struct reader reader = {.policy = policy,
	                        .label = label,
	                        .document = &document,
	                        .include = include,
	                        .context = context,
	                        .error = error};
	_cleanup_free_ char *utf8 = NULL, *cause = NULL;
	const struct origin start = {.file = label, .line = 1, .column = 1};
	const yaml_node_t *root;
	int r;

	if (text_file_decode("the file", text, size, &utf8, &size, &cause) < 0)
		return fail_at(error, &start, "%s", cause);
	r = document_parse(label, utf8, size, &policy->size.nodes, &document, error);
	if (r < 0)
		return r;
	reader.comments = suspect_comments_find(utf8);
	root = yaml_document_get_root_node(&document);
	if (!root)
		return fail_at(error, &start, "the policy is empty; start with 'version: 1'");
	return read_section(&reader, policy_keys, root);
}

char *schema_list_name(int list)
{
	if (list == LIST_CREDENTIALS)
		return xstrdup("credentials");
	for (const struct key *section = policy_keys; section->name; section++)
		for (const struct key *key = section->keys; key && key->name; key++)
			if (key->type == KEY_LIST && key->slot == list)
				return xformat("%s.%s", section->name, key->name);
	return xstrdup("never writable");
}
