/* SPDX-License-Identifier: GPL-2.0-only */
/* Path patterns, merged where they start alike. Read as an automaton, this is not deterministic. */
#pragma once

#include "abi.h"
#include "base/util.h"

/* What leads into a vertex: a literal byte, '/' for the end of a name, or one of these. */
enum token {
	TOKEN_STAR = 256,
	TOKEN_ONE,       /* ?: a byte that starts a character, and those that continue it */
	TOKEN_DEEP,      /* **, between names */
	TOKEN_DEEP_NAME, /* **, within a name. Always the vertex after its TOKEN_DEEP */
	TOKEN_ROOT,
};

/* The first vertices. 0 is none. */
enum trie_root {
	ROOT_ROOTED = 1,
	ROOT_ABSTRACT,
	ROOT_FLOATING,
};

struct vertex {
	uint32_t child, sibling;
	uint32_t ending; /* 1 + the index of the rules that end here, or 0 */
	uint16_t token;
	uint8_t flags; /* enum node_flag */
	bool fences;   /* the next name is part of a restriction or an exception */
};

struct ending {
	uint32_t rule[2][PATH_KINDS]; /* for anything, and for directories alone */
};

struct trie {
	VEC(struct vertex) vertices;
	VEC(struct ending) endings;
};

void trie_init(struct trie *trie);
void trie_clear(struct trie *trie);

/* `pattern` is as in pattern.h, or @NAME for an abstract socket. */
void trie_add(struct trie *trie, const char *pattern, enum path_kind kind, uint32_t rule);
