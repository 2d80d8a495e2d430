// SPDX-License-Identifier: GPL-2.0-only
/* The tables against a model that tries every pattern on every name, on random patterns. */

#include "test.h"

#include "policy/match/automaton.h"
#include <fnmatch.h>

#define MOST_NAMES 4
#define PATTERNS 12
#define PATHS 60

struct resolved_entries {
	char name[MOST_NAMES][8];
	size_t count;
	bool directory;
};

struct sample {
	struct resolved_entries names;
	enum path_kind kind;
};

/* What the model says of a path. */
struct expected {
	struct cursor cursor;
	uint64_t pending; /* a bit for each place in a restriction that the path has reached */
};

static unsigned seed;

#define PICK(choices) ((choices)[rand_r(&seed) % ELEMENTS(choices)])

static struct sample random_pattern(void)
{
	static const char *const above[] = {"**", "**", "**", "a", "a", "b", "*", "*a*"};
	static const char *const last[] = {"*a*",  "*b*",  "*c*",   "*ab*",  "*bc*", "*ca*", "*a*c",
	                                   "*b*c", "*c*c", "*a*b",  "*ab*c", "a*",   "*c",   "*",
	                                   "ab",   "?b*",  "*a*b*", "*c*b*", "*a?"};
	static const enum path_kind kinds[] = {
		PATH_DENY,   PATH_DENY,   PATH_DENY,  PATH_READONLY, PATH_READONLY, PATH_READONLY,
		PATH_EXCEPT, PATH_EXCEPT, PATH_WRITE, PATH_READ,     PATH_SCRATCH};
	struct sample sample = {.kind = PICK(kinds)};
	struct resolved_entries *names = &sample.names;

	for (int i = rand_r(&seed) % MOST_NAMES; i--;) {
		const char *name = PICK(above);

		if (!names->count || !streq(name, "**") ||
		    !streq(names->name[names->count - 1], name))
			stpcpy(names->name[names->count++], name);
	}
	stpcpy(names->name[names->count++], PICK(last));
	names->directory = rand_r(&seed) % 6 == 0;
	return sample;
}

static struct resolved_entries random_path(void)
{
	struct resolved_entries path = {.count = 1 + rand_r(&seed) % MOST_NAMES,
	                                .directory = rand_r(&seed) % 2};

	for (size_t i = 0; i < path.count; i++)
		for (int length = rand_r(&seed) % 2 ? 1 : 1 + rand_r(&seed) % 6; length--;)
			path.name[i][length] = "abcd"[rand_r(&seed) % 4];
	return path;
}

static char *spell(const struct resolved_entries *names)
{
	char *text = xstrdup("");

	for (size_t i = 0; i < names->count; i++)
		replace(&text, xformat("%s/%s", text, names->name[i]));
	if (names->directory)
		replace(&text, xformat("%s/", text));
	return text;
}

/* Whether the pattern's first `used` names match the path's first `depth`. */
// NOLINTNEXTLINE(misc-no-recursion): no deeper than the names of both
static bool matches(const struct resolved_entries *pattern, size_t used,
                    const struct resolved_entries *path, size_t depth)
{
	if (!used)
		return !depth;
	if (streq(pattern->name[used - 1], "**"))
		return matches(pattern, used - 1, path, depth) ||
		       (depth && matches(pattern, used, path, depth - 1));
	return depth && !fnmatch(pattern->name[used - 1], path->name[depth - 1], 0) &&
	       matches(pattern, used - 1, path, depth - 1);
}

static struct node model_node(const struct sample *samples, const struct resolved_entries *path,
                              size_t depth)
{
	bool directory = depth < path->count || path->directory;
	struct node node = {};

	for (size_t i = 0; i < PATTERNS; i++) {
		const struct resolved_entries *pattern = &samples[i].names;

		if (matches(pattern, pattern->count, path, depth) &&
		    (directory || !pattern->directory))
			node.rule[samples[i].kind] = RULE_FIRST + i;
		for (size_t used = 1; used < pattern->count + pattern->directory; used++)
			if (samples[i].kind >= PATH_READONLY &&
			    strpbrk(pattern->name[used - 1], "abc") &&
			    matches(pattern, used, path, depth))
				node.flags |= NODE_LITERAL_DIRECTORY;
		for (size_t used = 1;
		     used < pattern->count && !strpbrk(pattern->name[used - 1], "*?"); used++)
			if (samples[i].kind == PATH_EXCEPT && directory &&
			    matches(pattern, used, path, depth))
				node.flags |= NODE_ABOVE_EXCEPTION;
	}
	return node;
}

static struct expected model(const struct sample *samples, const struct resolved_entries *path)
{
	struct expected result = {};

	for (size_t depth = 1; depth <= path->count; depth++) {
		struct node node = model_node(samples, path, depth);

		cursor_apply_nodes(&result.cursor, &node, &(struct node){});
		if (node.flags & NODE_ABOVE_EXCEPTION)
			result.cursor.deny_above = RULE_NONE;
	}
	for (size_t i = 0; i < PATTERNS; i++) {
		const struct resolved_entries *pattern = &samples[i].names;

		for (size_t used = streq(pattern->name[0], "**") ? 2 : 0; used < pattern->count;
		     used++)
			if (samples[i].kind >= PATH_EXCEPT && !streq(pattern->name[used], "**") &&
			    matches(pattern, used, path, path->count))
				result.pending |= 1ULL << (i * MOST_NAMES + used);
	}
	return result;
}

static bool agree(const struct cursor *a, const struct cursor *b)
{
	for (int access = ACCESS_STAT; access <= ACCESS_DEVICE; access++)
		if (cursor_restriction(a, access) != cursor_restriction(b, access) ||
		    cursor_grant(a, access) != cursor_grant(b, access))
			return false;
	return a->rule[PATH_EXCEPT] == b->rule[PATH_EXCEPT] &&
	       a->scratch_above == b->scratch_above && a->scratch_parent == b->scratch_parent &&
	       (a->flags & NODE_LITERAL_DIRECTORY) == (b->flags & NODE_LITERAL_DIRECTORY);
}

/* Returns whether the tables for one set of random patterns agree with the model. */
static bool try_patterns(void)
{
	_cleanup_(trie_clear) struct trie trie;
	struct sample samples[PATTERNS];
	uint64_t subtree_hashes[PATHS], pending[PATHS];
	struct tables tables;
	bool good = true;

	trie_init(&trie);
	for (size_t i = 0; i < PATTERNS; i++) {
		_cleanup_free_ char *pattern = NULL;

		samples[i] = random_pattern();
		pattern = spell(&samples[i].names);
		trie_add(&trie, pattern, samples[i].kind, RULE_FIRST + i);
	}
	if (automaton_build(&trie, &tables) < 0)
		return false;
	for (size_t i = 0; good && i < PATHS; i++) {
		struct resolved_entries path = random_path();
		struct expected expected = model(samples, &path);
		_cleanup_free_ char *text = spell(&path);
		struct cursor cursor = {};

		good = tables_walk(&tables, text, path.directory, &cursor) &&
		       agree(&cursor, &expected.cursor);
		subtree_hashes[i] = cursor.subtree_hash;
		pending[i] = expected.pending;
		for (size_t j = 0; j < i; j++)
			good &= (subtree_hashes[i] == subtree_hashes[j]) ==
			        (pending[i] == pending[j]);
	}
	free(tables.rows);
	return good;
}

TEST(verdicts_rules_and_subtree_hashes_agree_with_the_model)
{
	for (unsigned first = 1; first <= 600; first++) {
		seed = first;
		if (!try_patterns()) {
			ASSERT_TEXT(keep(xformat("they differ with seed %u", first)), "");
			return;
		}
	}
}
