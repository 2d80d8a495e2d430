// SPDX-License-Identifier: GPL-2.0-only
/* Renames and hard links. Both the source and the destination must be writable. */

#include "fs/file.h"

#define RENAME_EXCHANGE (1 << 1)

struct move {
	struct dentry *from, *to;
	struct file_request request;
	bool into_scratch;
};

static __always_inline void check_end(struct sandbox *sandbox, struct move *move,
                                      struct dentry *end, enum access access)
{
	move->request = file_request(end, access);
	move->request.query.directory = file_type(move->from) == S_IFDIR;
	file_rule(sandbox, &move->request);
}

__noinline int move_refuse(struct sandbox *sandbox, struct move *move, __u32 op, __u64 from_mount)
{
	struct event event = {.op = op};

	if (!sandbox || !move)
		return -EACCES;
	event.rule = move->request.refusal;
	event.always_enforced = move->request.query.result.always_enforced;
	event.path = (struct mount_path){.mount = (void *)from_mount, .dentry = move->from};
	event.other_path =
		(struct mount_path){.mount = move->request.query.path.mount, .dentry = move->to};
	return refuse(sandbox, &event,
	              event.rule == BUILTIN_MOVE ? -EXDEV : change_error(event.rule));
}

/* Checks both ends of a rename or link for one sandbox. Returns 0 or a negative errno. */
__noinline int check_move(struct sandbox *sandbox, struct move *move, __u32 op)
{
	struct file_request *request;
	struct path_result *result, source;
	struct mount *from_mount;
	__u32 source_refusal;
	bool from_scratch;
	unsigned int type;

	if (!sandbox || !move)
		return -EACCES;
	request = &move->request;
	result = &request->query.result;
	type = file_type(move->from);
	check_end(sandbox, move, move->from, ACCESS_WRITE);
	source = *result;
	source_refusal = request->refusal;
	from_scratch = request->in_scratch;
	from_mount = request->query.path.mount;
	check_end(sandbox, move, move->to, type == S_IFLNK ? ACCESS_SYMLINK : ACCESS_WRITE);

	/* If both ends are refused, report the refusal that the sandbox's mode enforces. */
	if (source_refusal && !result->always_enforced &&
	    (source.always_enforced || !request->refusal || !mode_allows(sandbox, source_refusal) ||
	     mode_allows(sandbox, request->refusal))) {
		request->refusal = source_refusal;
		result->always_enforced = source.always_enforced;
	}
	/*
	 * Renaming a directory moves its contents under the rules of the destination. If those
	 * differ from the source's, fail with EXDEV: mv then copies the files, and each is checked.
	 */
	if (type == S_IFDIR &&
	    (source.subtree_hash != result->subtree_hash || source.protected_below ||
	     result->protected_below || from_scratch != request->in_scratch)) {
		if (!request->refusal ||
		    (sandbox->config.mode == MODE_LEARN && is_unlisted_rule(request->refusal)))
			request->refusal = BUILTIN_MOVE;
		result->always_enforced |= source.protected_below | result->protected_below;
	}
	/* Replacing a file in a scratch directory also needs quota, as the new one is recorded. */
	if (!request->refusal && request->in_scratch && !from_scratch &&
	    !created_inodes_has_room(sandbox))
		request->refusal = BUILTIN_QUOTA;
	if (request->refusal)
		return move_refuse(sandbox, move, op, (__u64)from_mount);
	move->into_scratch |= request->in_scratch;
	return 0;
}

/*
 * Call this only after every layer has allowed the move. Otherwise an outer layer would see the
 * file as created by the sandbox, because an inner one had recorded it.
 */
static __always_inline void record_created_if(bool wanted, struct dentry *dentry)
{
	if (wanted)
		created_inodes_add((__u64)KERNEL_READ(dentry, d_inode));
}

HOOK(path_rename, const struct path *old_directory, struct dentry *old,
     const struct path *new_directory, struct dentry *new, unsigned int flags)
{
	struct move move = {.from = untyped(old), .to = untyped(new)};
	int result = check_policies(check_move(sandbox, &move, OP_RENAME));

	if (!result && (flags & RENAME_EXCHANGE)) {
		move.from = untyped(new);
		move.to = untyped(old);
		result = check_policies(check_move(sandbox, &move, OP_RENAME));
		record_created_if(!result && move.into_scratch, move.to);
	}
	record_created_if(!result && move.into_scratch, move.from);
	return result;
}

/* overlayfs renames in its upper layer without the path hook. An exchange comes here twice. */
HOOK(inode_rename, struct inode *old_directory, struct dentry *old, struct inode *new_directory,
     struct dentry *new)
{
	struct move move = {.from = untyped(old), .to = untyped(new)};
	int result = check_mount_point(new, OP_REMOVE) ?: check_mount_point(old, OP_REMOVE);

	if (result || !on_override_credentials())
		return result;
	return check_policies(in_overlay_operation(sandbox) ? check_move(sandbox, &move, OP_RENAME)
	                                                    : 0);
}

/* Unlike path_link, this also sees an overlay's layers. */
HOOK(inode_link, struct dentry *old, struct inode *directory, struct dentry *new)
{
	struct move move = {.from = untyped(old), .to = untyped(new)};
	int result = check_policies(check_move(sandbox, &move, OP_LINK));

	record_created_if(!result && move.into_scratch, old);
	return result;
}
