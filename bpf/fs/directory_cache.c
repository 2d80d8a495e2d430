// SPDX-License-Identifier: GPL-2.0-only
/*
 * The fast path for allowed file access. A file has the same access as its directory, unless a
 * restriction matches its name or the host has bind-mounted it somewhere. So the result of the full
 * walk is cached per directory and sandbox.
 *
 * Entries are never invalidated from outside. Instead each lookup rechecks everything that the walk
 * depended on: the policy's tables, the host's mounts, that the dentry has not been reused, and
 * that no ancestor has been renamed. An unchanged d_seq implies an unchanged parent, so comparing
 * the sequence counts is enough.
 *
 * The cache can only allow. Every refusal comes from the full walk.
 */

#include "fs/file.h"

#define REUSE_COUNTERS 8192
#define MAX_FILL_LEVELS 5 /* for more uncached ancestors, a full walk is cheaper */

enum cache_result {
	CACHE_MISS, /* there is no valid entry */
	CACHE_UNDECIDED,
	CACHE_ALLOW,
};

/*
 * The kernel reuses a dentry's memory, and resets d_seq to 0. To detect that, these count the
 * directories that have been instantiated, by a hash of the dentry's address.
 */
static __u64 reuse_counters[REUSE_COUNTERS];

/*
 * The loader sets this once every program is attached. No entry may be created earlier, because
 * `reuse_counters` is not yet being counted.
 */
bool all_attached;

static __always_inline __u64 *reuse_counter(const struct dentry *dentry)
{
	return &reuse_counters[hash_pointer(dentry, 0, REUSE_COUNTERS)];
}

__hidden void directory_cache_instantiate(struct dentry *dentry, struct inode *inode)
{
	if (!S_ISDIR(inode->i_mode))
		return;
	__sync_fetch_and_add(reuse_counter(dentry), 1);
	/* Whoever finds the new directory must see the new count. */
	write_barrier();
}

static __always_inline __u32 index_of(const struct sandbox *sandbox, const struct dentry *directory)
{
	return hash_pointer(directory, sandbox->slot, DIRECTORY_CACHE_SIZE);
}

/* Matching one name */

struct name_match {
	__u64 name;
	__u32 tables_id;
	__u32 start[AUTOMATA]; /* in, and out */
	bool restricted;       /* out */
	bool has_rule;         /* out: a rule of any kind ends in the name */
};

/* Whether a restriction ends at a node. A directory's node includes the rules for a file. */
static __always_inline bool restricts(const struct node *node)
{
	return !node || node->rule[PATH_DENY] | node->rule[PATH_READONLY] |
	                        node->rule[PATH_PROTECT] | node->rule[PATH_HIDE];
}

/* Runs both automata over one name. On any failure it reports the name as restricted. */
__noinline int directory_match_name(struct sandbox *sandbox, struct name_match *step)
{
	struct percpu_buf *buf;
	struct match match;

	if (!sandbox || !step)
		return 0;
	step->restricted = step->has_rule = true;
	match.tables = array_lookup(&policies, sandbox->slot);
	if (!match.tables || id_of_tables(match.tables) != step->tables_id)
		return 0;
	buf = percpu_buf_get();
	if (!buf)
		return 0;
	match.cursor = (struct cursor *)buf->data;
	match.cursor->folding = FOLD_NONE;
	step->restricted = step->has_rule =
		bpf_probe_read_kernel_str(match.cursor->name, NAME_SIZE, (void *)step->name) <= 0;
	for (int automaton = 0; automaton < AUTOMATA; automaton++) {
		const struct node *node;

		match.cursor->start[automaton] = step->start[automaton];
		node = match_automaton(&match, automaton, true);
		step->restricted |= restricts(node);
		step->has_rule |= restricts(node) || node->rule[PATH_READ] |
		                                             node->rule[PATH_WRITE] |
		                                             node->rule[PATH_EXCEPT];
		step->start[automaton] = node ? node->start : 0;
	}
	percpu_buf_put(buf);
	return 0;
}

static __always_inline __u32 cell_at(const struct tables *tables, __u32 index, __u32 otherwise)
{
	const union row *row = table_row(tables, index / ROW_CELLS);

	return row ? row->cells[index % ROW_CELLS] : otherwise;
}

/* Whether no restriction ends at a child's name. Its first byte is usually enough to tell. */
static __always_inline bool name_is_unrestricted(struct sandbox *sandbox,
                                                 const struct tables *tables,
                                                 const struct directory *entry,
                                                 struct dentry *dentry, bool typed)
{
	const unsigned char *name = read_field(typed, dentry, d_name.name);
	__u8 byte = first_byte(dentry, name, typed);
	struct name_match step;
	bool unrestricted = true;

	if (entry->paths_diverge)
		return false;
#pragma unroll
	for (int automaton = 0; automaton < AUTOMATA; automaton++)
		unrestricted =
			unrestricted && (entry->start[automaton] == AUTOMATON_DONE ||
		                         (entry->by_first_byte[automaton] &&
		                          CELL_LABEL(cell_at(tables, entry->start[automaton] + byte,
		                                             CELL(byte, 0))) != byte));
	if (unrestricted)
		return true;
	step = (struct name_match){
		.name = (__u64)name,
		.tables_id = entry->tables_id,
		.start = {entry->start[0], entry->start[1]},
	};
	directory_match_name(sandbox, &step);
	return !step.restricted;
}

/* Looking up an entry */

static __always_inline bool mounts_unchanged(const struct sandbox *sandbox,
                                             const struct directory *entry, bool typed)
{
	struct mnt_namespace *ns;

	if (typed) {
		ns = bpf_get_current_task_btf()->nsproxy->mnt_ns;
		if (namespace_id(ns, true) == sandbox->mount_ns_id)
			return namespace_version(ns, true) == entry->mounts_version;
	}
	ns = (void *)sandbox->mount_ns;
	return namespace_id(ns, false) == sandbox->mount_ns_id &&
	       namespace_version(ns, false) == entry->mounts_version;
}

static __always_inline bool ancestors_unchanged(const struct directory *entry,
                                                struct dentry *dentry, bool typed)
{
	__u64 depth = entry->depth, above = entry->above_count;

#pragma unroll
	for (__u64 i = 0; i < CACHED_DEPTH; i++) {
		struct dentry *parent = read_field(typed, dentry, d_parent);

		read_barrier();
		if (sequence_of(dentry, typed) != entry->sequences[i])
			return false;
		if (i + 1 == depth)
			break;
		dentry = parent;
	}
#pragma unroll
	for (__u64 i = 0; i < CACHED_ABOVE; i++)
		if (i < above && sequence_of(entry->above[i], false) != entry->above_sequences[i])
			return false;
	return true;
}

static __always_inline bool entry_matches(const struct directory *entry,
                                          const struct tables *tables,
                                          const struct dentry *directory)
{
	return entry->dentry == directory && entry->tables_id == id_of_tables(tables) &&
	       entry->reuse_count == *reuse_counter(directory) && entry->epoch == epoch_now();
}

static __always_inline enum cache_result lookup(struct sandbox *sandbox, struct dentry *dentry,
                                                enum access access, bool typed)
{
	__u32 own_sequence = sequence_of(dentry, typed) & ~1U;
	const struct directory *entry;
	const struct tables *tables;
	struct dentry *directory;
	__u64 sequence;

	read_barrier();
	directory = read_field(typed, dentry, d_parent);
	entry = array_lookup(&directories, index_of(sandbox, directory));
	tables = array_lookup(&policies, sandbox->slot);
	if (!entry || !tables || directory == dentry)
		return CACHE_UNDECIDED;

	sequence = seq_read_begin(&entry->sequence);
	if (!entry_matches(entry, tables, directory) || !mounts_unchanged(sandbox, entry, typed) ||
	    !ancestors_unchanged(entry, directory, typed))
		return CACHE_MISS;
	/* chattr +F can make an empty directory case-insensitive at any time. */
	if (has_d_compare(directory, typed) && folding_of(directory))
		return CACHE_UNDECIDED;
	if (!(entry->granted & ~entry->denied & ACCESS_BIT(access)) ||
	    (entry->has_binds && bind_roots_may_contain(&entry->roots, dentry)) ||
	    (access != ACCESS_STAT && !name_is_unrestricted(sandbox, tables, entry, dentry, typed)))
		return CACHE_UNDECIDED;
	return seq_read_valid(&entry->sequence, sequence) &&
	                       sequence_of(dentry, typed) == own_sequence
	               ? CACHE_ALLOW
	               : CACHE_UNDECIDED;
}

/* Filling an entry */

static __always_inline struct directory *lock_entry(const struct sandbox *sandbox,
                                                    const struct dentry *directory)
{
	struct directory *entry = array_lookup(&directories, index_of(sandbox, directory));

	if (!entry || !seq_write_trylock(&entry->sequence))
		return NULL;
	entry->dentry = NULL;
	entry->reuse_count = *reuse_counter(directory);
	read_barrier();
	return entry;
}

/* Completes a locked entry, and makes it valid by setting its dentry. */
__noinline int directory_cache_commit(struct sandbox *sandbox, struct directory *entry,
                                      __u64 directory)
{
	const struct tables *tables = sandbox ? array_lookup(&policies, sandbox->slot) : NULL;

	if (!entry || !tables || id_of_tables(tables) != entry->tables_id)
		return 0;
	for (int automaton = 0; automaton < AUTOMATA; automaton++) {
		__u32 start = entry->start[automaton],
		      target = CELL_TARGET(cell_at(tables, start, 0));

		entry->by_first_byte[automaton] =
			!(start & TARGET_NODE) && (target & TARGET_NODE) &&
			!restricts(node_at(tables, TARGET_INDEX(target), true));
	}
	entry->dentry = (void *)directory;
	return 0;
}

/* Fills a directory's entry by a full walk. */
__noinline int directory_cache_fill(struct sandbox *sandbox, __u64 directory)
{
	struct path_query query = {.path.dentry = (void *)directory, .directory = true};
	struct directory *entry = sandbox ? lock_entry(sandbox, query.path.dentry) : NULL;

	if (!entry)
		return 0;
	query.cache_index = 1 + index_of(sandbox, query.path.dentry);
	if (canonical_path_match(sandbox, &query) != CANONICAL_PATH_ERROR) {
		if (sandbox->config.guard)
			entry->granted = WRITE_MASK;
		else
			entry->denied |= builtin_denied_access(sandbox, directory);
		if (folding_of((void *)directory))
			entry->denied = WRITE_MASK;
		directory_cache_commit(sandbox, entry, directory);
	}
	seq_write_unlock(&entry->sequence);
	return 0;
}

/*
 * Fills a directory's entry from its parent's, if no rule ends at its name. The parent's sequence
 * counts are copied, so a stale parent entry gives a stale entry.
 */
__noinline int directory_cache_fill_from_parent(struct sandbox *sandbox, __u64 address)
{
	struct dentry *directory = (void *)address, *parent;
	__u32 own_sequence = sequence_of(directory, false) & ~1U;
	const struct directory *from;
	const struct tables *tables;
	struct directory *entry;
	struct name_match step;
	__u64 sequence;

	if (!sandbox)
		return CACHE_UNDECIDED;
	read_barrier();
	parent = KERNEL_READ(directory, d_parent);
	from = array_lookup(&directories, index_of(sandbox, parent));
	tables = array_lookup(&policies, sandbox->slot);
	if (!from || !tables || parent == directory)
		return CACHE_UNDECIDED;
	sequence = seq_read_begin(&from->sequence);
	if (!entry_matches(from, tables, parent) || !mounts_unchanged(sandbox, from, false))
		return CACHE_MISS;
	if (from->paths_diverge || from->depth >= CACHED_DEPTH ||
	    bind_roots_may_contain(&from->roots, directory) ||
	    (has_d_compare(parent, false) && folding_of(parent)))
		return CACHE_UNDECIDED;
	step = (struct name_match){
		.name = (__u64)KERNEL_READ(directory, d_name.name),
		.tables_id = from->tables_id,
		.start = {from->start[0], from->start[1]},
	};
	directory_match_name(sandbox, &step);
	entry = step.has_rule ? NULL : lock_entry(sandbox, directory);
	if (!entry)
		return CACHE_UNDECIDED;

	__builtin_memcpy(&entry->mounts_version, &from->mounts_version,
	                 sizeof(*entry) - offsetof(struct directory, mounts_version));
	__builtin_memcpy(entry->sequences + 1, from->sequences, sizeof(__u32[CACHED_DEPTH - 1]));
	entry->sequences[0] = own_sequence;
	entry->depth++;
	__builtin_memcpy(entry->start, step.start, sizeof(step.start));
	if (seq_read_valid(&from->sequence, sequence) &&
	    sequence_of(directory, false) == own_sequence)
		directory_cache_commit(sandbox, entry, address);
	seq_write_unlock(&entry->sequence);
	return CACHE_ALLOW;
}

/* Fills a directory's entry from that of a nearby ancestor, and those in between on the way. */
__noinline int directory_cache_fill_from_ancestor(struct sandbox *sandbox, __u64 address)
{
	enum cache_result result = CACHE_MISS;
	__u64 missing[MAX_FILL_LEVELS];
	int count = 0;

	if (!all_attached)
		return CACHE_UNDECIDED;
#pragma nounroll
	while (count < MAX_FILL_LEVELS &&
	       (result = directory_cache_fill_from_parent(sandbox, address)) == CACHE_MISS) {
		missing[count++] = address;
		address = (__u64)KERNEL_READ((struct dentry *)address, d_parent);
	}
	if (result != CACHE_ALLOW)
		return count ? CACHE_MISS : (int)result;
#pragma nounroll
	while (count && result == CACHE_ALLOW)
		result = directory_cache_fill_from_parent(sandbox, missing[--count]);
	return result;
}

/* Entry points */

__hidden bool directory_cache_allows_fast(__u32 slot, struct dentry *dentry, enum access access)
{
	struct sandbox *sandbox = array_lookup(&sandboxes, slot);
	enum cache_result result =
		sandbox ? lookup(sandbox, dentry, access, true) : CACHE_UNDECIDED;

	if (result == CACHE_MISS &&
	    directory_cache_fill_from_ancestor(sandbox, (__u64)untyped(dentry->d_parent)) ==
	            CACHE_ALLOW)
		result = lookup(sandbox, dentry, access, true);
	return result == CACHE_ALLOW;
}

__noinline int directory_cache_lookup(struct sandbox *sandbox, struct path_query *query)
{
	if (!sandbox || !query)
		return CACHE_UNDECIDED;
	return lookup(sandbox, query->path.dentry, query->access, false);
}

__noinline int directory_cache_allows(struct sandbox *sandbox, struct file_request *request)
{
	enum cache_result result, derived;
	struct dentry *directory;

	if (!request || (request->opening && is_device(file_type(request->query.path.dentry))))
		return false;
	result = directory_cache_lookup(sandbox, &request->query);
	if (result != CACHE_MISS || !all_attached)
		return result == CACHE_ALLOW;
	directory = request->query.path.dentry;
	directory = KERNEL_READ(directory, d_parent);
	derived = directory_cache_fill_from_ancestor(sandbox, (__u64)directory);
	/* Cache the parent first, as the directory's siblings are likely to be needed next. */
	if (derived == CACHE_MISS) {
		directory_cache_fill(sandbox, (__u64)KERNEL_READ(directory, d_parent));
		derived = directory_cache_fill_from_parent(sandbox, (__u64)directory);
	}
	if (derived == CACHE_ALLOW)
		result = directory_cache_lookup(sandbox, &request->query);
	if (result == CACHE_MISS) {
		directory_cache_fill(sandbox, (__u64)directory);
		result = directory_cache_lookup(sandbox, &request->query);
	}
	return result == CACHE_ALLOW;
}
