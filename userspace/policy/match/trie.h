/* SPDX-License-Identifier: GPL-2.0-only */
/* A trie of path patterns, which is also a nondeterministic automaton that matches them. */
#pragma once

#include "base/util.h"
#include "rules.h"

/* What leads into a vertex: a literal byte, '/' for the end of a name, or one of these. */
enum token {
	TOKEN_STAR = 256,
	TOKEN_ONE,       /* ?: a byte that starts a character, and those that continue it */
	TOKEN_DEEP,      /* **, between names */
	TOKEN_DEEP_NAME, /* **, within a name. Always the vertex after its TOKEN_DEEP */
	TOKEN_ROOT,
};

/* The indices of the first vertices. Index 0 means no vertex. */
enum trie_root {
	ROOT_ABSOLUTE = 1, /* patterns that start at the root directory */
	ROOT_ABSTRACT,     /* the names of abstract sockets */
	ROOT_ANY_DEPTH,    /* patterns that match in any directory */
};

/*
 * A search is a pattern with ** whose last name has text between two stars, as *token* does.
 * Searches take many states, so each group of them has a root of its own and may run in either
 * automaton.
 */
enum search_group {
	SEARCH_ANY_DEPTH = 1 << 0,
	SEARCH_READONLY = 1 << 1,
	SEARCH_GROUPS = 1 << 2,
};

struct vertex {
	uint32_t child, sibling;
	uint32_t ending; /* 1 + the index of the rules that end here, or 0 */
	uint16_t token;
	uint8_t flags;            /* enum node_flag */
	bool in_subtree_hash : 1; /* the next name is part of a restriction or an exception */
	bool starred : 1;         /* a child is * or **, and so follows without a byte */
};

struct ending {
	uint32_t rule[2][PATH_KINDS]; /* [0] for any file, [1] for directories only */
};

struct trie {
	VEC(struct vertex) vertices;
	VEC(struct ending) endings;
	uint32_t search_roots[SEARCH_GROUPS];
	size_t searches[SEARCH_GROUPS]; /* how many each group has */
	/*
	 * An any-depth pattern with a second ** doubles the states of the searches beside it, so
	 * these too may run in either automaton. 0 if there is none.
	 */
	uint32_t nested_root;
};

/* Sets up a trie that has only its roots. */
void trie_init(struct trie *trie);
void trie_clear(struct trie *trie);

/* Adds a pattern as model/path_pattern.h defines it, or @NAME for an abstract socket. */
void trie_add(struct trie *trie, const char *pattern, enum path_kind kind, uint32_t rule);
