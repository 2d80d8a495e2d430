// SPDX-License-Identifier: GPL-2.0-only
/* Renames and hard links, which are judged at both ends. */

#include "file.h"

#define RENAME_EXCHANGE (1 << 1)

struct move {
	struct dentry *from, *to;
	struct file_request request;
};

static __always_inline void rule_on_end(struct sandbox *sandbox, struct move *move,
                                        struct dentry *end, enum access access)
{
	move->request = file_request(end, access);
	move->request.inquiry.directory = file_type(move->from) == S_IFDIR;
	file_rule(sandbox, &move->request);
}

__noinline int move_refuse(struct sandbox *sandbox, struct move *move, __u32 op, __u64 from_mount)
{
	struct note note = {.op = op};

	if (!sandbox || !move)
		return -EACCES;
	note.rule = move->request.refusal;
	note.binding = move->request.inquiry.ruling.binding;
	note.path = (struct spot){(void *)from_mount, move->from};
	note.other_path = (struct spot){move->request.inquiry.spot.mount, move->to};
	return refuse(sandbox, &note, note.rule == WALL_MOVE ? -EXDEV : -EACCES);
}

static __always_inline int check_move(struct sandbox *sandbox, struct move *move, enum op op)
{
	struct ruling *ruling = &move->request.inquiry.ruling;
	unsigned int type = file_type(move->from);
	struct mount *from_mount;
	struct ruling source;
	__u32 source_refusal;

	rule_on_end(sandbox, move, move->from, ACCESS_WRITE);
	source = *ruling;
	source_refusal = move->request.refusal;
	from_mount = move->request.inquiry.spot.mount;
	rule_on_end(sandbox, move, move->to, type == S_IFLNK ? ACCESS_SYMLINK : ACCESS_WRITE);

	if (source_refusal && !ruling->binding) {
		move->request.refusal = source_refusal;
		ruling->binding = source.binding;
	}
	/*
	 * A directory carries its contents from the rules at one end to those at the other. If
	 * these differ, EXDEV makes mv copy the files, and each is judged by itself.
	 */
	if (type == S_IFDIR &&
	    (source.fence != ruling->fence || source.shields || ruling->shields)) {
		move->request.refusal = move->request.refusal ?: WALL_MOVE;
		ruling->binding |= source.shields | ruling->shields;
	}
	if (!move->request.refusal)
		return 0;
	return move_refuse(sandbox, move, op, (__u64)from_mount);
}

HOOK(path_rename, const struct path *old_directory, struct dentry *old,
     const struct path *new_directory, struct dentry *new, unsigned int flags)
{
	struct sandbox *sandbox = current_sandbox();
	struct move move = {old, new};
	int result;

	if (!sandbox)
		return 0;
	result = check_move(sandbox, &move, OP_RENAME);
	if (result || !(flags & RENAME_EXCHANGE))
		return result;
	move.from = new;
	move.to = old;
	return check_move(sandbox, &move, OP_RENAME);
}

/* overlayfs renames in its upper layer without the path hook. An exchange comes here twice. */
HOOK(inode_rename, struct inode *old_directory, struct dentry *old, struct inode *new_directory,
     struct dentry *new)
{
	struct sandbox *sandbox = current_sandbox();
	struct move move = {old, new};

	return sandbox && on_lent_credentials() ? check_move(sandbox, &move, OP_RENAME) : 0;
}

/* Unlike path_link, this also sees an overlay's layers. */
HOOK(inode_link, struct dentry *old, struct inode *directory, struct dentry *new)
{
	struct sandbox *sandbox = current_sandbox();
	struct move move = {old, new};

	return sandbox ? check_move(sandbox, &move, OP_LINK) : 0;
}
