// SPDX-License-Identifier: GPL-2.0-only
/*
 * Turns the trie of path patterns into a deterministic automaton, by the subset construction.
 *
 * Each state is a set of the trie's vertices. A state between two names of a path is a "node", and
 * carries the rules that match the path so far. build() finds all reachable states, gives each node
 * a row, and packs the other states' edges into one array of cells, where the edge for a byte is at
 * the state's position plus that byte. The matcher runs two automata at once: "rooted" patterns,
 * and "any-depth" ones that start with **. That keeps their states from multiplying.
 */

#include "policy/match/automaton.h"

#include "policy/match/prune.h"
#include <sys/param.h>

/* How many states are allowed on top of two for each vertex. */
#define SPARE_STATES (1 << 19)

/* About as many as the wildcards of the shipped policies add. */
#define USUAL_EXTRA_STATES 512

/* These bound the time and memory of one build. */
#define MAX_WORK (1 << 28)
#define MAX_MEMBERS (1 << 25)

/* In a set of groups of searches, this stands for the patterns at trie->nested_root. */
#define NESTED_PATTERNS (1U << SEARCH_GROUPS)
#define FEW_SEARCHES 3

#define OTHER_BYTE 0 /* stands for every ASCII byte that no pattern names at this point */

/* The two states with no vertices, where no pattern can match any more. build() makes them first.
 */
enum {
	EMPTY_NODE,
	EMPTY_STATE,
};

struct edge {
	uint32_t target;
	uint8_t byte;
};

struct state {
	uint32_t first_member, members;
	uint32_t first_edge, edges; /* the first is for '/' */
	uint32_t otherwise; /* the default target; for a node, the state in which the next name
	                       starts */
	uint32_t position;  /* the index of a cell, or for a node of a row */
	bool is_node;
};

struct builder {
	const struct vertex *vertices;
	const struct ending *endings;
	struct pruner pruner;
	VEC(struct state) states;
	VEC(struct edge) edges;
	VEC(uint32_t) members;
	VEC(uint32_t) set; /* the set of vertices that is being collected */
	VEC(union row) rows;
	uint32_t *buckets; /* a hash table of 1 + the index of a state */
	size_t bucket_count, work;
	size_t cells; /* a lower bound on the cells that the states need */
};

/* Frees what only the search for states needs, so that the rows can have that memory. */
static void builder_end_search(struct builder *builder)
{
	pruner_clear(&builder->pruner);
	builder->pruner = (struct pruner){};
	free(TAKE_PTR(builder->buckets));
}

static void builder_clear(struct builder *builder)
{
	builder_end_search(builder);
	free(builder->states.items);
	free(builder->edges.items);
	free(builder->members.items);
	free(builder->set.items);
	free(builder->rows.items);
}

/* SplitMix64's finalizer. */
static uint64_t mix(uint64_t value)
{
	value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
	value = (value ^ value >> 27) * 0x94d049bb133111eb;
	return value ^ value >> 31;
}

static int compare_vertices(const void *a, const void *b)
{
	return COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

/* An insertion sort, because most sets are small and nearly in order. */
static void sort_vertices(uint32_t *set, size_t count)
{
	if (count > 64) {
		qsort(set, count, sizeof(*set), compare_vertices);
		return;
	}
	for (size_t i = 1, at; i < count; i++) {
		uint32_t vertex = set[i];

		for (at = i; at && set[at - 1] > vertex; at--)
			set[at] = set[at - 1];
		set[at] = vertex;
	}
}

static uint32_t *find_bucket(struct builder *builder, const uint32_t *set, size_t count,
                             bool is_node)
{
	uint64_t hash = is_node;

	for (size_t i = 0; i < count; i++)
		hash = mix(hash + set[i]);
	for (;; hash++) {
		uint32_t *bucket = &builder->buckets[hash & (builder->bucket_count - 1)];
		const struct state *state = *bucket ? &builder->states.items[*bucket - 1] : NULL;

		if (!state || (state->is_node == is_node && state->members == count &&
		               !memcmp(builder->members.items + state->first_member, set,
		                       count * sizeof(*set))))
			return bucket;
	}
}

/* Makes the hash table large enough for this many states. */
static void rehash(struct builder *builder, size_t states)
{
	free(builder->buckets);
	builder->bucket_count = 1024;
	while (builder->bucket_count <= 2 * states)
		builder->bucket_count *= 2;
	builder->buckets = xcalloc(builder->bucket_count, sizeof(uint32_t));
	for_each(state, &builder->states)
		*find_bucket(builder, builder->members.items + state->first_member, state->members,
		             state->is_node) = state - builder->states.items + 1;
}

/* Returns the state for a sorted set of vertices, which it creates if it is new. */
static uint32_t state_for(struct builder *builder, const uint32_t *set, size_t count, bool is_node)
{
	uint32_t *bucket;

	if (builder->states.count >= builder->bucket_count / 2)
		rehash(builder, builder->states.count);
	bucket = find_bucket(builder, set, count, is_node);
	if (!*bucket) {
		vec_push(&builder->states, {.first_member = builder->members.count,
		                            .members = count,
		                            .is_node = is_node});
		for (size_t i = 0; i < count; i++)
			vec_push(&builder->members, set[i]);
		*bucket = builder->states.count;
	}
	return *bucket - 1;
}

/* Returns the state for builder->set, and empties the set. */
static uint32_t intern(struct builder *builder, bool is_node)
{
	uint32_t *set = builder->set.items;
	size_t count = 0;

	if (!builder->set.count)
		return is_node ? EMPTY_NODE : EMPTY_STATE;
	sort_vertices(set, builder->set.count);
	for_each(vertex, &builder->set)
		if (!count || set[count - 1] != *vertex)
			set[count++] = *vertex;
	builder->set.count = 0;
	if (!is_node)
		count = prune(&builder->pruner, set, count);
	return state_for(builder, set, count, is_node);
}

/* Adds a vertex to builder->set, with those that follow it without consuming a byte. */
// NOLINTNEXTLINE(misc-no-recursion): two deep at most, through **/*
static void add_closure(struct builder *builder, uint32_t vertex)
{
	const struct vertex *vertices = builder->vertices;

	vec_push(&builder->set, vertex);
	if (!vertices[vertex].starred)
		return;
	for (uint32_t child = vertices[vertex].child; child; child = vertices[child].sibling) {
		builder->work++;
		if (vertices[child].token == TOKEN_STAR || vertices[child].token == TOKEN_DEEP)
			add_closure(builder, child);
	}
}

static bool continues_character(unsigned byte)
{
	return (byte & 0xc0) == 0x80;
}

/* Returns the state that a byte leads to. */
static uint32_t transition(struct builder *builder, const struct state *from, unsigned byte)
{
	const struct vertex *vertices = builder->vertices;

	for (uint32_t i = 0; i < from->members; i++) {
		uint32_t vertex = builder->members.items[from->first_member + i];
		unsigned token = vertices[vertex].token;

		builder->work++;
		if (token == TOKEN_DEEP_NAME)
			add_closure(builder, vertex - (byte == '/'));
		else if (token == TOKEN_DEEP && byte != '/')
			add_closure(builder, vertex + 1);
		else if ((token == TOKEN_STAR && byte != '/') ||
		         (token == TOKEN_ONE && continues_character(byte)))
			add_closure(builder, vertex);

		for (uint32_t child = vertices[vertex].child; child;
		     child = vertices[child].sibling) {
			builder->work++;
			if (vertices[child].token == byte ||
			    (vertices[child].token == TOKEN_ONE && byte != '/' &&
			     !continues_character(byte)))
				add_closure(builder, child);
		}
	}
	return intern(builder, byte == '/');
}

/* Sets a bit for each byte that may lead to another state than OTHER_BYTE does. */
static void find_significant_bytes(const struct builder *builder, const struct state *state,
                                   uint64_t bits[4])
{
	const struct vertex *vertices = builder->vertices;

	for (uint32_t i = 0; i < state->members; i++) {
		const struct vertex *vertex =
			&vertices[builder->members.items[state->first_member + i]];
		bool one = vertex->token == TOKEN_ONE;

		for (uint32_t child = vertex->child; child; child = vertices[child].sibling) {
			unsigned token = vertices[child].token;

			one |= token == TOKEN_ONE;
			if (token < TOKEN_STAR && token != '/')
				bits[token / 64] |= 1ULL << token % 64;
		}
		if (one)
			bits[0x80 / 64] = UINT64_MAX;
	}
}

/*
 * Most states lie in the middle of one literal name, so a single byte leads on, to a single vertex.
 * Returns that vertex for such a state, and otherwise 0.
 */
static uint32_t only_successor(const struct builder *builder, const struct state *state)
{
	const struct vertex *vertex, *child;

	if (state->members != 1)
		return 0;
	vertex = &builder->vertices[builder->members.items[state->first_member]];
	child = &builder->vertices[vertex->child];
	if (vertex->token >= TOKEN_STAR || child->token >= TOKEN_STAR || child->token == '/' ||
	    child->sibling || child->starred)
		return 0;
	return vertex->child;
}

/* Works out a state's edges, which may create further states. */
static void add_transitions(struct builder *builder, size_t index)
{
	struct state state = builder->states.items[index];
	uint32_t next = only_successor(builder, &state);
	uint64_t bits[4] = {};

	if (state.is_node) {
		for (uint32_t i = 0; i < state.members; i++) {
			uint32_t vertex = builder->members.items[state.first_member + i];

			/* A pattern that has ended has no bearing on the next name. */
			if (builder->vertices[vertex].token != '/' ||
			    builder->vertices[vertex].child)
				vec_push(&builder->set, vertex);
		}
		state.otherwise = intern(builder, false);
	} else if (next) {
		state.otherwise = EMPTY_STATE;
		state.first_edge = builder->edges.count;
		state.edges = 2;
		vec_push(&builder->edges, {.target = EMPTY_NODE, .byte = '/'});
		vec_push(&builder->edges, {.target = state_for(builder, &next, 1, false),
		                           .byte = builder->vertices[next].token});
	} else {
		state.otherwise = transition(builder, &state, OTHER_BYTE);
		state.first_edge = builder->edges.count;
		vec_push(&builder->edges,
		         {.target = transition(builder, &state, '/'), .byte = '/'});
		find_significant_bytes(builder, &state, bits);
		for (unsigned word = 0; word < ELEMENTS(bits); word++) {
			for (; bits[word]; bits[word] &= bits[word] - 1) {
				unsigned byte = 64 * word + __builtin_ctzll(bits[word]);
				uint32_t target = transition(builder, &state, byte);

				if (target != state.otherwise)
					vec_push(&builder->edges, {.target = target, .byte = byte});
			}
		}
		state.edges = builder->edges.count - state.first_edge;
	}
	builder->states.items[index] = state;
}

/* Whether every byte but '/' leads back to this state. The matcher can skip such a state. */
static bool ignores_rest_of_name(const struct builder *builder, const struct state *state)
{
	return state->edges == 1 && &builder->states.items[state->otherwise] == state;
}

/* Returns how the tables refer to a state. */
static uint32_t target_of(const struct builder *builder, uint32_t index)
{
	const struct state *state = &builder->states.items[index];

	if (ignores_rest_of_name(builder, state))
		state = &builder->states.items[builder->edges.items[state->first_edge].target];
	return state->position | (state->is_node ? TARGET_NODE : 0);
}

/* Gives a node one row, and a second if a directory makes a difference. */
static void assign_node_rows(struct builder *builder, struct state *state)
{
	struct node any = {}, directory;
	uint32_t only[PATH_KINDS] = {};

	for (uint32_t i = 0; i < state->members; i++) {
		uint32_t index = builder->members.items[state->first_member + i];
		const struct vertex *vertex = &builder->vertices[index];

		any.flags |= vertex->flags;
		any.subtree_hash += vertex->in_subtree_hash ? mix(index) : 0;
		for (int kind = 0; vertex->ending && kind < PATH_KINDS; kind++) {
			const struct ending *ending = &builder->endings[vertex->ending - 1];

			any.rule[kind] = MAX(any.rule[kind], ending->rule[false][kind]);
			only[kind] = MAX(only[kind], ending->rule[true][kind]);
		}
	}
	directory = any;
	for (int kind = 0; kind < PATH_KINDS; kind++)
		directory.rule[kind] = MAX(any.rule[kind], only[kind]);

	state->position = builder->rows.count;
	any.as_directory = directory.as_directory =
		state->position + !!memcmp(any.rule, directory.rule, sizeof(any.rule));
	vec_reserve(&builder->rows, any.as_directory + 1);
	builder->rows.items[state->position].node = any;
	builder->rows.items[any.as_directory].node = directory;
	builder->rows.count = any.as_directory + 1;
}

static uint32_t *cell_at(struct builder *builder, size_t index)
{
	return &builder->rows.items[index / ROW_CELLS].cells[index % ROW_CELLS];
}

/* Makes room for every cell that a state at this position can have. */
static void reserve_cells(struct builder *builder, size_t position)
{
	vec_reserve(&builder->rows, (position + 256) / ROW_CELLS + 1);
}

/* Packs the states: each takes the next position at which all its cells are free. */
static size_t assign_state_cells(struct builder *builder)
{
	size_t position = builder->rows.count * ROW_CELLS;

	reserve_cells(builder, position);
	for_each(state, &builder->states) {
		const struct edge *edges = builder->edges.items + state->first_edge;

		if (state->is_node || ignores_rest_of_name(builder, state))
			continue;
		for (uint32_t fitting = 0; fitting < state->edges && position < TARGET_NODE;) {
			if (*cell_at(builder, position) ||
			    *cell_at(builder, position + edges[fitting].byte)) {
				reserve_cells(builder, ++position);
				fitting = 0;
			} else {
				fitting++;
			}
		}
		state->position = position;
		*cell_at(builder, position) = 1;
		for (uint32_t i = 0; i < state->edges; i++)
			*cell_at(builder, position + edges[i].byte) = 1;
	}
	return position + 256;
}

/* Writes each edge's target into its cell, now that all positions are known. */
static void link_states(struct builder *builder)
{
	for_each(state, &builder->states) {
		uint32_t otherwise = target_of(builder, state->otherwise);
		const struct edge *edges = builder->edges.items + state->first_edge;

		if (state->is_node) {
			struct node *node = &builder->rows.items[state->position].node;

			node->start = builder->rows.items[node->as_directory].node.start =
				otherwise;
		} else if (!ignores_rest_of_name(builder, state)) {
			*cell_at(builder, state->position) = CELL(0, otherwise);
			for (uint32_t i = 0; i < state->edges; i++)
				*cell_at(builder, state->position + edges[i].byte) =
					CELL(edges[i].byte, target_of(builder, edges[i].target));
		}
	}
}

/* Adds a state's cells to the total, and returns whether the automaton is now too large. */
static bool exceeds_limits(struct builder *builder, const struct state *state, size_t vertices)
{
	if (!ignores_rest_of_name(builder, state))
		builder->cells += state->is_node ? ROW_CELLS : 1 + state->edges;
	return builder->cells >= TARGET_NODE || builder->members.count > MAX_MEMBERS ||
	       builder->states.count > 2 * vertices + SPARE_STATES ||
	       builder->work + builder->pruner.work > MAX_WORK;
}

static void add_search_roots(struct builder *builder, const struct trie *trie, unsigned groups)
{
	for (int group = 0; group < SEARCH_GROUPS; group++)
		if (trie->searches[group] && (groups & 1U << group))
			add_closure(builder, trie->search_roots[group]);
	if (trie->nested_root && (groups & NESTED_PATTERNS))
		add_closure(builder, trie->nested_root);
}

/* `any_depth` has a bit for each group of searches that is to run in the any-depth automaton. */
static int build(const struct trie *trie, unsigned any_depth, struct tables *ret)
{
	_cleanup_(builder_clear) struct builder builder = {.vertices = trie->vertices.items,
	                                                   .endings = trie->endings.items};
	uint32_t roots[ROOT_ANY_DEPTH + 1];
	size_t cells, expected = trie->vertices.count + USUAL_EXTRA_STATES;

	pruner_init(&builder.pruner, trie);
	vec_reserve(&builder.set, 1);
	/* Nearly every vertex needs a state, with two edges. */
	rehash(&builder, expected);
	vec_reserve(&builder.states, expected);
	vec_reserve(&builder.members, expected);
	vec_reserve(&builder.edges, 2 * expected);
	/* EMPTY_NODE comes first, and so gets row 0. */
	state_for(&builder, builder.set.items, 0, true);
	state_for(&builder, builder.set.items, 0, false);
	for (uint32_t root = ROOT_ABSOLUTE; root < ELEMENTS(roots); root++) {
		add_closure(&builder, root);
		if (root == ROOT_ABSOLUTE || root == ROOT_ANY_DEPTH)
			add_search_roots(&builder, trie,
			                 root == ROOT_ANY_DEPTH ? any_depth : ~any_depth);
		roots[root] = intern(&builder, true);
	}
	for (size_t i = 0; i < builder.states.count; i++) {
		add_transitions(&builder, i);
		if (exceeds_limits(&builder, &builder.states.items[i], trie->vertices.count))
			return -E2BIG;
	}
	builder_end_search(&builder);

	for_each(state, &builder.states) {
		if (builder.rows.count == LAYOUT_ROW)
			vec_push(&builder.rows, {});
		if (state->is_node)
			assign_node_rows(&builder, state);
	}
	cells = assign_state_cells(&builder);
	if (cells >= TARGET_NODE)
		return -E2BIG;
	link_states(&builder);

	*ret = (struct tables){
		.layout.root = {builder.states.items[roots[ROOT_ABSOLUTE]].position,
	                        builder.states.items[roots[ROOT_ANY_DEPTH]].position},
		.layout.abstract_root = builder.states.items[roots[ROOT_ABSTRACT]].position,
		.rows = TAKE_PTR(builder.rows.items),
		.count = cells / ROW_CELLS + 1,
	};
	return 0;
}

/* Returns a bit for each group of searches that has this trait. */
static unsigned groups_with(enum search_group trait)
{
	return 1U << trait | 1U << (SEARCH_ANY_DEPTH | SEARCH_READONLY);
}

static size_t count_searches(const struct trie *trie, unsigned groups)
{
	size_t count = 0;

	for (int group = 0; group < SEARCH_GROUPS; group++)
		if (groups & 1U << group)
			count += trie->searches[group];
	return count;
}

/*
 * The groups of searches that are likely to take fewest states in the any-depth automaton. Each
 * repeats its searches for each of its other wildcards, and the any-depth automaton has few. But
 * with exceptions ranked between them, readonly and deny searches multiply each other, so those are
 * kept apart.
 */
static unsigned best_for_any_depth(const struct trie *trie)
{
	unsigned readonly = groups_with(SEARCH_READONLY), any_depth = groups_with(SEARCH_ANY_DEPTH);
	size_t readonly_count = count_searches(trie, readonly),
	       others = count_searches(trie, ~readonly);

	if (MIN(readonly_count, others) > 1)
		return readonly_count > others ? readonly : ~readonly;
	return count_searches(trie, ~any_depth) > count_searches(trie, any_depth) ? ~0U : any_depth;
}

/* The nested patterns leave the any-depth automaton if it has many searches for them to double. */
static unsigned place_nested(const struct trie *trie, unsigned groups)
{
	return count_searches(trie, groups) > FEW_SEARCHES ? groups & ~NESTED_PATTERNS
	                                                   : groups | NESTED_PATTERNS;
}

static bool layouts_are_alike(const struct trie *trie, unsigned a, unsigned b)
{
	return !count_searches(trie, a ^ b) && !(trie->nested_root && ((a ^ b) & NESTED_PATTERNS));
}

int automaton_build(const struct trie *trie, struct tables *ret)
{
	const unsigned layouts[] = {place_nested(trie, best_for_any_depth(trie)),
	                            groups_with(SEARCH_ANY_DEPTH) | NESTED_PATTERNS, ~0U};

	/* Nearly every vertex needs a state, and each state needs at least two cells. */
	if (trie->vertices.count > TARGET_NODE / 2)
		return -E2BIG;
	for (size_t i = 0; i < ELEMENTS(layouts); i++) {
		bool tried = false;

		for (size_t j = 0; j < i; j++)
			tried |= layouts_are_alike(trie, layouts[i], layouts[j]);
		if (!tried && build(trie, layouts[i], ret) >= 0)
			return 0;
	}
	return -E2BIG;
}
