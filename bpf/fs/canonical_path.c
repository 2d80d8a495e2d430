// SPDX-License-Identifier: GPL-2.0-only
/*
 * Matches a file by its canonical paths: every path at which the host's mounts show it. The string
 * that the caller passed and the caller's own mounts are ignored, so symbolic links and bind mounts
 * inside the sandbox cannot change the result.
 *
 * The walk first follows d_parent from the dentry to the root of its file system, and stores the
 * dentries in `chain`. For each host mount whose root is in that chain, it continues from the mount
 * point to the host's root. It then feeds the names to the matcher, from the root down.
 *
 * BPF cannot take the rename lock. Instead the walk sums the dentries' sequence counts on the way
 * up and again afterwards, and restarts if the sums differ. Renames elsewhere do not restart it.
 */

#include "fs/directory_cache.h"

/* A walk that is still restarting after this many steps fails, and the access is refused. */
#define STEP_BUDGET (1 << 20)

enum outcome {
	WALK_CONTINUE,
	WALK_DONE,
	WALK_UNREACHABLE, /* the mount point has been moved out of its own mount */
	WALK_RETRY,
	WALK_FAILED,
};

struct walk {
	struct host_mount_search search;
	struct cursor cursor;
	struct path_query query;
	struct mount_path at;
	__u64 sequences, own_sequences;
	__u32 own_depth; /* chain[0] is the file, chain[own_depth - 1] its file system's root */
	__u32 depth;     /* beyond own_depth: the way from one mount point up to the host's root */
	__u32 below_mount; /* the index of that mount's root */
	__u32 outcome, status;
	__u32 mount_index; /* the index of the mount that is being tried */
	__u32 most_forks;  /* of any walk down from it */
	struct name_scan scan;
	struct dentry *chain[MAX_DEPTH];
};

_Static_assert(sizeof(struct walk) <= sizeof(((struct percpu_buf *)0)->data), "walk too large");

struct walker {
	struct walk *walk;
	const struct sandbox *sandbox;
	const struct tables *tables;
};

/* Returns the directory cache entry that this walk fills, or NULL if there is none. */
static __always_inline struct directory *cache_entry_of(const struct walk *walk)
{
	return walk->query.cache_index ? array_lookup(&directories, walk->query.cache_index - 1)
	                               : NULL;
}

static __always_inline struct dentry *chain_at(const struct walk *walk, __u64 index)
{
	barrier_var(index);
	return index < MAX_DEPTH ? walk->chain[index] : NULL;
}

static __always_inline long stop(struct walk *walk, enum outcome outcome)
{
	walk->outcome = outcome;
	return LOOP_STOP;
}

/* Climbs to the root of the file system or, given a mount, to the root of the namespace. */
static long climb(__u32 round, void *context)
{
	struct walk *walk = ((struct walker *)context)->walk;
	struct dentry *dentry = walk->at.dentry;
	struct mount *mount = walk->at.mount;
	__u64 depth = walk->depth;
	__u32 sequence;

	walk->search.budget--;
	if (mount && dentry == KERNEL_READ(mount, mnt.mnt_root)) {
		struct mnt_namespace *ns = walk->search.ns;
		struct mount *parent = KERNEL_READ(mount, mnt_parent);

		if (parent == mount)
			return stop(walk, mount == KERNEL_READ(ns, root) ? WALK_DONE : WALK_RETRY);
		dentry = KERNEL_READ(mount, mnt_mountpoint);
		if (KERNEL_READ(dentry, d_sb) != KERNEL_READ(parent, mnt.mnt_sb))
			return stop(walk, WALK_RETRY);
		walk->at = (struct mount_path){.mount = parent, .dentry = dentry};
		return LOOP_NEXT;
	}

	barrier_var(depth);
	if (depth >= MAX_DEPTH)
		return stop(walk, WALK_FAILED);
	sequence = sequence_of(dentry, false);
	if (sequence % 2)
		return stop(walk, WALK_RETRY);
	read_barrier();
	walk->sequences += sequence;
	walk->chain[depth] = dentry;
	walk->depth = depth + 1;
	walk->at.dentry = KERNEL_READ(dentry, d_parent);
	directory_cache_add_ancestor(cache_entry_of(walk), dentry, sequence, mount);
	if (walk->at.dentry == dentry)
		return stop(walk, mount ? WALK_UNREACHABLE : WALK_DONE);
	return LOOP_NEXT;
}

static __always_inline enum outcome climb_from(struct walker *walker, struct mount *mount,
                                               struct dentry *dentry)
{
	struct walk *walk = walker->walk;

	walk->at = (struct mount_path){.mount = mount, .dentry = dentry};
	walk->outcome = WALK_FAILED;
	repeat(4 * MAX_DEPTH, climb, walker);
	return walk->outcome;
}

static long subtract_sequence(__u32 i, void *context)
{
	struct walk *walk = ((struct walker *)context)->walk;

	walk->sequences -= sequence_of(chain_at(walk, i), false);
	return LOOP_NEXT;
}

/* Sequence counts only grow, so equal sums mean that no name or parent in the chain changed. */
static __always_inline bool chain_unchanged(struct walker *walker)
{
	struct walk *walk = walker->walk;

	read_barrier();
	repeat(walk->depth, subtract_sequence, walker);
	return !walk->sequences;
}

static long find_mount_root(__u32 i, void *context)
{
	struct walk *walk = ((struct walker *)context)->walk;

	if (chain_at(walk, i) != walk->at.dentry)
		return LOOP_NEXT;
	walk->below_mount = i;
	return LOOP_STOP;
}

/* Feeds the matcher one name: first those above the mount point, then those below it. */
static long descend(__u32 i, void *context)
{
	const struct walker *walker = context;
	struct walk *walk = walker->walk;
	__u32 above_mount = walk->depth - walk->own_depth, names = above_mount + walk->below_mount;
	struct dentry *dentry =
		chain_at(walk, i < above_mount ? walk->depth - 1 - i : names - 1 - i);

	walk->search.budget--;
	walk->cursor.folding = folding_of(KERNEL_READ(dentry, d_parent));
	if (bpf_probe_read_kernel_str(walk->cursor.name, NAME_SIZE,
	                              KERNEL_READ(dentry, d_name.name)) <= 0 ||
	    (walk->cursor.folding && !cursor_fold(&walk->cursor, &walk->scan)) ||
	    !cursor_enter(&walk->cursor, walker->tables, i + 1 < names || walk->query.directory))
		return stop(walk, WALK_FAILED);
	return LOOP_NEXT;
}

static __always_inline bool start_at_root(const struct walker *walker)
{
	const struct layout *layout = table_layout(walker->tables);

	return layout &&
	       cursor_start(&walker->walk->cursor, walker->tables, layout->root[AUTOMATON_ROOTED],
	                    layout->root[AUTOMATON_ANY_DEPTH]);
}

/* Matches the path in `chain`, and adds it to the query's result. */
static __always_inline long match_chain(struct walker *walker, struct mount *mount)
{
	struct walk *walk = walker->walk;
	struct path_query *query = &walk->query;

	walk->outcome = WALK_CONTINUE;
	repeat(walk->depth - walk->own_depth + walk->below_mount, descend, walker);
	if (!chain_unchanged(walker))
		return stop(walk, WALK_RETRY);
	if (walk->outcome != WALK_CONTINUE)
		return LOOP_STOP;
	if (path_result_add(&query->result, &walk->cursor, query->access) || !query->path.mount)
		query->path.mount = mount;
	directory_cache_add_path(cache_entry_of(walk), &walk->cursor);
	walk->status = CANONICAL_PATH_FOUND;
	return LOOP_NEXT;
}

/* Matches the file's path through one host mount, if that mount shows the file. */
static __always_inline long match_mount(struct walker *walker, struct mount *mount)
{
	struct walk *walk = walker->walk;

	/*
	 * The kernel counts an unmount before it takes effect, so a cached mount may be detached.
	 */
	if (KERNEL_READ(mount, mnt_ns) != walk->search.ns)
		return LOOP_NEXT;
	walk->at.dentry = KERNEL_READ(mount, mnt.mnt_root);
	walk->below_mount = MAX_DEPTH;
	repeat(walk->own_depth, find_mount_root, walker);
	if (walk->below_mount == MAX_DEPTH)
		return LOOP_NEXT;

	walk->depth = walk->own_depth;
	walk->sequences = walk->own_sequences;
	if (climb_from(walker, mount, walk->at.dentry) == WALK_UNREACHABLE) {
		walk->outcome = chain_unchanged(walker) ? WALK_CONTINUE : WALK_RETRY;
		return walk->outcome == WALK_CONTINUE ? LOOP_NEXT : LOOP_STOP;
	}
	if (walk->outcome != WALK_DONE)
		return LOOP_STOP;
	if (!start_at_root(walker))
		return stop(walk, WALK_FAILED);
	return match_chain(walker, mount);
}

/* Matches one spelling of the path through one mount. Moves on once all spellings are done. */
static long match_next_mount(__u32 round, void *context)
{
	struct walker *walker = context;
	struct walk *walk = walker->walk;

	if (walk->mount_index >= walk->search.found.count)
		return LOOP_STOP;
	walk->cursor.forks = 0;
	if (match_mount(walker, walk->search.found.mounts[walk->mount_index % MAX_HOST_MOUNTS]) ==
	    LOOP_STOP)
		return LOOP_STOP;
	if (cursor_next_choices(&walk->cursor, &walk->most_forks))
		return walk->search.budget > 0 ? LOOP_NEXT : stop(walk, WALK_FAILED);
	if (walk->most_forks > MAX_FORKS)
		return stop(walk, WALK_FAILED);
	walk->mount_index++;
	walk->most_forks = walk->cursor.choices = 0;
	return LOOP_NEXT;
}

/*
 * A procfs or sysfs that the sandbox mounted shows the host's files, so match it as /proc or /sys.
 */
static __always_inline void try_usual_mount_point(struct walker *walker)
{
	struct walk *walk = walker->walk;
	struct super_block *sb = walk->search.sb;
	unsigned long magic = KERNEL_READ(sb, s_magic);

	if (magic == PROC_SUPER_MAGIC)
		__builtin_memcpy(walk->cursor.name, "proc", sizeof("proc"));
	else if (magic == SYSFS_MAGIC)
		__builtin_memcpy(walk->cursor.name, "sys", sizeof("sys"));
	else
		return;
	walk->depth = walk->own_depth;
	walk->sequences = walk->own_sequences;
	walk->below_mount = walk->own_depth - 1;
	if (start_at_root(walker) && cursor_enter(&walk->cursor, walker->tables, true))
		match_chain(walker, NULL);
	else
		walk->outcome = WALK_FAILED;
}

static __always_inline enum outcome walk_once(struct walker *walker)
{
	struct walk *walk = walker->walk;
	struct mnt_namespace *ns = walk->search.ns;

	walk->query.result = (struct path_result){};
	walk->query.path.mount = NULL;
	walk->status = CANONICAL_PATH_NONE;
	walk->depth = 0;
	walk->sequences = 0;
	walk->search.version = namespace_version(ns, false);
	directory_cache_reset(cache_entry_of(walk), walker->tables, walk->search.version);
	if (climb_from(walker, NULL, walk->search.dentry) != WALK_DONE)
		return walk->outcome;
	walk->own_depth = walk->depth;
	walk->own_sequences = walk->sequences;

	if (host_mounts_find(&walk->search, walker->sandbox->mount_ns_id))
		return WALK_RETRY;
	if (walk->search.found.count > MAX_HOST_MOUNTS)
		return WALK_FAILED;
	directory_cache_add_roots(cache_entry_of(walk), &walk->search.found.roots);
	walk->outcome = WALK_CONTINUE;
	walk->mount_index = walk->most_forks = walk->cursor.choices = 0;
	repeat(MAX_HOST_MOUNTS << MAX_FORKS, match_next_mount, walker);
	if (walk->outcome == WALK_CONTINUE && walk->status == CANONICAL_PATH_NONE)
		try_usual_mount_point(walker);
	if (walk->outcome != WALK_CONTINUE)
		return walk->outcome;

	if (walk->status == CANONICAL_PATH_NONE && !chain_unchanged(walker))
		return WALK_RETRY;
	read_barrier();
	return walk->search.version == namespace_version(ns, false) ? WALK_DONE : WALK_RETRY;
}

static long attempt(__u32 round, void *context)
{
	struct walk *walk = ((struct walker *)context)->walk;

	walk->outcome = walk_once(context);
	return walk->outcome == WALK_RETRY && walk->search.budget > 0 ? LOOP_NEXT : LOOP_STOP;
}

__noinline int canonical_path_match(struct sandbox *sandbox, struct path_query *query)
{
	struct walker walker = {.sandbox = sandbox};
	struct percpu_buf *buf;
	struct walk *walk;
	int status;

	if (!sandbox || !query || !query->path.dentry)
		return CANONICAL_PATH_ERROR;
	/*
	 * The namespace may have been freed, and its memory reused for one that the sandbox
	 * created.
	 */
	if (!sandbox->mount_ns ||
	    namespace_id((void *)sandbox->mount_ns, false) != sandbox->mount_ns_id)
		return CANONICAL_PATH_ERROR;
	walker.tables = array_lookup(&policies, sandbox->slot);
	if (!walker.tables)
		return CANONICAL_PATH_ERROR;
	buf = percpu_buf_get();
	if (!buf)
		return CANONICAL_PATH_ERROR;

	walker.walk = walk = (struct walk *)buf->data;
	walk->query = *query;
	walk->search.ns = (void *)sandbox->mount_ns;
	walk->search.dentry = query->path.dentry;
	walk->search.budget = STEP_BUDGET;
	walk->outcome = WALK_FAILED;
	repeat(STEP_BUDGET, attempt, &walker);

	*query = walk->query;
	status = walk->outcome == WALK_DONE ? (int)walk->status : CANONICAL_PATH_ERROR;
	if (status == CANONICAL_PATH_NONE && sandbox->config.guard &&
	    unmount_was_guarded(sandbox, (__u64)walk->search.sb))
		status = CANONICAL_PATH_ERROR;
	percpu_buf_put(buf);
	return status;
}

/* The matcher ends a name at '/', so policies spell that byte as 1. */
static long escape_slash(__u32 i, void *context)
{
	struct walk *walk = ((struct walker *)context)->walk;
	char *byte = &walk->cursor.name[i % NAME_SIZE];

	if (*byte == 0 || *byte == 1)
		return stop(walk, WALK_FAILED);
	if (*byte == '/')
		*byte = 1;
	return LOOP_NEXT;
}

__noinline int abstract_name_match(struct sandbox *sandbox, __u64 name, __u32 length)
{
	struct walker walker = {.sandbox = sandbox};
	__u64 size = length % NAME_SIZE;
	struct percpu_buf *buf;
	struct cursor *cursor;
	int rule = RULE_NONE;

	if (!sandbox || !size)
		return RULE_NONE;
	walker.tables = array_lookup(&policies, sandbox->slot);
	if (!walker.tables)
		return RULE_NONE;
	buf = percpu_buf_get();
	if (!buf)
		return RULE_NONE;

	walker.walk = (struct walk *)buf->data;
	cursor = &walker.walk->cursor;
	walker.walk->outcome = bpf_probe_read_kernel(cursor->name, size, (void *)name)
	                               ? WALK_FAILED
	                               : WALK_CONTINUE;
	cursor->name[size] = 0;
	repeat(size, escape_slash, &walker);
	if (walker.walk->outcome == WALK_CONTINUE)
		rule = (int)match_abstract(cursor, walker.tables);
	percpu_buf_put(buf);
	return rule;
}
