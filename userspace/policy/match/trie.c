// SPDX-License-Identifier: GPL-2.0-only

#include "policy/match/trie.h"

#include "policy/model/path_pattern.h"
#include <sys/param.h>

static uint32_t add_vertex(struct trie *trie, uint16_t token)
{
	uint32_t index = trie->vertices.count;

	vec_push(&trie->vertices, {.token = token});
	if (token == TOKEN_DEEP)
		vec_push(&trie->vertices, {.token = TOKEN_DEEP_NAME});
	return index;
}

void trie_init(struct trie *trie)
{
	*trie = (struct trie){};
	while (trie->vertices.count < ROOT_ANY_DEPTH)
		add_vertex(trie, TOKEN_ROOT);
	add_vertex(trie, TOKEN_DEEP);
	for (int group = 0; group < SEARCH_GROUPS; group++)
		trie->search_roots[group] =
			add_vertex(trie, group & SEARCH_ANY_DEPTH ? TOKEN_DEEP : TOKEN_ROOT);
}

void trie_clear(struct trie *trie)
{
	free(trie->vertices.items);
	free(trie->endings.items);
}

/* Returns the child that a token leads to, and adds it if need be. */
static uint32_t child_of(struct trie *trie, uint32_t parent, uint16_t token)
{
	uint32_t child = trie->vertices.items[parent].child;

	if ((token == TOKEN_DEEP || token == TOKEN_STAR) &&
	    trie->vertices.items[parent].token == token)
		return parent;
	while (child && trie->vertices.items[child].token != token)
		child = trie->vertices.items[child].sibling;
	if (!child) {
		child = add_vertex(trie, token);
		trie->vertices.items[child].sibling = trie->vertices.items[parent].child;
		trie->vertices.items[parent].child = child;
		if (token == TOKEN_DEEP || token == TOKEN_STAR)
			trie->vertices.items[parent].starred = true;
	}
	return child;
}

static uint32_t add_name(struct trie *trie, uint32_t at, const char *name, size_t length)
{
	for (size_t i = 0; i < length; i++) {
		uint16_t token = name[i] == '*' ? TOKEN_STAR : TOKEN_ONE;

		if (name[i] != '*' && name[i] != '?') {
			i += name[i] == '\\';
			/* Only an abstract socket's name holds a slash; see
			 * bpf/fs/canonical_path.c. */
			token = name[i] == '/' ? 1 : (unsigned char)name[i];
		}
		at = child_of(trie, at, token);
	}
	return child_of(trie, at, '/');
}

static void end_at(struct trie *trie, uint32_t at, bool directory, enum path_kind kind,
                   uint32_t rule)
{
	uint32_t *slot;

	if (!trie->vertices.items[at].ending) {
		vec_push(&trie->endings, {});
		trie->vertices.items[at].ending = trie->endings.count;
	}
	slot = &trie->endings.items[trie->vertices.items[at].ending - 1].rule[directory][kind];
	*slot = MAX(*slot, rule);
}

static bool is_search(const char *pattern)
{
	const char *deep = strstr(pattern, "/**/"), *name;

	if (!deep)
		return false;
	name = (const char *)memrchr(deep, '/', strlen(deep) - 1) + 1;
	return name[0] == '*' && strchr(name + 1, '*');
}

static uint32_t root_for(struct trie *trie, const char *pattern, enum path_kind kind)
{
	bool floats = startswith(pattern, "/**/");
	int group = (floats ? SEARCH_ANY_DEPTH : 0) | (kind == PATH_READONLY ? SEARCH_READONLY : 0);

	if (is_search(pattern)) {
		trie->searches[group]++;
		return trie->search_roots[group];
	}
	if (!floats)
		return ROOT_ABSOLUTE;
	if (!strstr(pattern + strlen("/**/"), "/**/"))
		return ROOT_ANY_DEPTH;
	trie->nested_root = trie->nested_root ?: add_vertex(trie, TOKEN_DEEP);
	return trie->nested_root;
}

void trie_add(struct trie *trie, const char *pattern, enum path_kind kind, uint32_t rule)
{
	bool directory = endswith(pattern, "/"), any_wild = false;
	uint32_t at, any_depth_root;

	assert(pattern[0] == '/' || pattern[0] == '@');
	if (pattern[0] == '@') {
		end_at(trie, add_name(trie, ROOT_ABSTRACT, pattern + 1, strlen(pattern + 1)), false,
		       kind, rule);
		return;
	}
	at = root_for(trie, pattern, kind);
	any_depth_root = trie->vertices.items[at].token == TOKEN_DEEP ? at : 0;
	while (pattern[0] && pattern[1]) {
		const char *name = pattern + 1;
		size_t literal;
		bool wild;

		pattern = name + pattern_name(name, &literal, &wild);
		any_wild |= wild;
		if (startswith(name, "**")) {
			at = child_of(trie, at, TOKEN_DEEP);
			continue;
		}
		/*
		 * An any-depth pattern applies beneath every directory alike, so it stays out of
		 * the hash.
		 */
		if (kind >= PATH_EXCEPT && at != any_depth_root)
			trie->vertices.items[at].in_subtree_hash = true;
		if (kind == PATH_PROTECT)
			trie->vertices.items[at].flags |= NODE_PROTECTED_BELOW;
		at = add_name(trie, at, name, pattern - name);
		if (kind_restricts(kind) && literal && *pattern)
			trie->vertices.items[at].flags |= NODE_LITERAL_DIRECTORY;
		if (kind == PATH_EXCEPT && !any_wild && *pattern)
			trie->vertices.items[at].flags |= NODE_ABOVE_EXCEPTION;
	}
	if (kind == PATH_WRITE && !any_wild)
		trie->vertices.items[at].flags |= NODE_GRANT_TOP;
	end_at(trie, at, directory, kind, rule);
}
