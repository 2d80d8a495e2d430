// SPDX-License-Identifier: GPL-2.0-only

#include "isolation/shim/file_request.h"

/* What follows the header: a structure of some size, and then names. */
static const struct shape {
	bool is_served;
	uint8_t size, names;
} shapes[] = {
#define SHAPE(size_, names_)                                                                       \
	{                                                                                          \
		.is_served = true, .size = (size_), .names = (names_)                              \
	}
	[FUSE_LOOKUP] = SHAPE(0, 1),
	[FUSE_FORGET] = SHAPE(sizeof(struct fuse_forget_in), 0),
	[FUSE_GETATTR] = SHAPE(0, 0),
	[FUSE_SETATTR] = SHAPE(sizeof(struct fuse_setattr_in), 0),
	[FUSE_READLINK] = SHAPE(0, 0),
	[FUSE_SYMLINK] = SHAPE(0, 1),
	[FUSE_MKNOD] = SHAPE(sizeof(struct fuse_mknod_in), 1),
	[FUSE_MKDIR] = SHAPE(sizeof(struct fuse_mkdir_in), 1),
	[FUSE_UNLINK] = SHAPE(0, 1),
	[FUSE_RMDIR] = SHAPE(0, 1),
	[FUSE_RENAME] = SHAPE(sizeof(struct fuse_rename_in), 2),
	[FUSE_LINK] = SHAPE(sizeof(struct fuse_link_in), 1),
	[FUSE_OPEN] = SHAPE(sizeof(struct fuse_open_in), 0),
	[FUSE_READ] = SHAPE(sizeof(struct fuse_read_in), 0),
	[FUSE_WRITE] = SHAPE(sizeof(struct fuse_write_in), 0),
	[FUSE_STATFS] = SHAPE(0, 0),
	[FUSE_RELEASE] = SHAPE(sizeof(struct fuse_release_in), 0),
	[FUSE_FSYNC] = SHAPE(sizeof(struct fuse_fsync_in), 0),
	[FUSE_FLUSH] = SHAPE(sizeof(struct fuse_flush_in), 0),
	[FUSE_INIT] = SHAPE(offsetof(struct fuse_init_in, flags2), 0),
	[FUSE_OPENDIR] = SHAPE(sizeof(struct fuse_open_in), 0),
	[FUSE_READDIR] = SHAPE(sizeof(struct fuse_read_in), 0),
	[FUSE_RELEASEDIR] = SHAPE(sizeof(struct fuse_release_in), 0),
	[FUSE_FSYNCDIR] = SHAPE(sizeof(struct fuse_fsync_in), 0),
	[FUSE_ACCESS] = SHAPE(sizeof(struct fuse_access_in), 0),
	[FUSE_CREATE] = SHAPE(sizeof(struct fuse_create_in), 1),
	[FUSE_BATCH_FORGET] = SHAPE(sizeof(struct fuse_batch_forget_in), 0),
	[FUSE_FALLOCATE] = SHAPE(sizeof(struct fuse_fallocate_in), 0),
	[FUSE_RENAME2] = SHAPE(sizeof(struct fuse_rename2_in), 2),
};

/* Returns the text at *bytes and steps over it, or NULL if it has no end. */
static const char *take_text(const char **bytes, size_t *size)
{
	const char *text = *bytes, *end = memchr(text, 0, *size);

	if (!end)
		return NULL;
	*size -= end + 1 - text;
	*bytes = end + 1;
	return text;
}

static const char *take_name(const char **bytes, size_t *size)
{
	const char *name = take_text(bytes, size);

	return name && *name && !strchr(name, '/') && !streq(name, ".") && !streq(name, "..")
	               ? name
	               : NULL;
}

/* `size` is what is left of the message. */
static bool has_its_data(const struct file_request *request, size_t size)
{
	switch (request->header.opcode) {
	case FUSE_WRITE:
		return request->write.size <= size;
	case FUSE_BATCH_FORGET:
		return request->batch_forget.count <= size / sizeof(struct fuse_forget_one);
	case FUSE_READ:
	case FUSE_READDIR:
		return request->read.size <= MAX_FILE_DATA;
	default:
		return true;
	}
}

int file_request_parse(const char *bytes, size_t size, struct file_request *ret)
{
	const struct shape *shape;

	memset(ret, 0, sizeof(*ret));
	if (size < sizeof(ret->header))
		return -EBADMSG;
	memcpy(&ret->header, bytes, sizeof(ret->header));
	if (ret->header.opcode >= ELEMENTS(shapes) || !shapes[ret->header.opcode].is_served)
		return -ENOSYS;
	shape = &shapes[ret->header.opcode];
	if (size < sizeof(ret->header) + shape->size)
		return -EBADMSG;
	memcpy((char *)ret + offsetof(struct file_request, handle), bytes + sizeof(ret->header),
	       shape->size);
	bytes += sizeof(ret->header) + shape->size;
	size -= sizeof(ret->header) + shape->size;
	if (shape->names > 0 && !(ret->name = take_name(&bytes, &size)))
		return -EBADMSG;
	if (shape->names > 1 && !(ret->new_name = take_name(&bytes, &size)))
		return -EBADMSG;
	if (ret->header.opcode == FUSE_SYMLINK && !(ret->target = take_text(&bytes, &size)))
		return -EBADMSG;
	ret->data = bytes;
	return has_its_data(ret, size) ? 0 : -EBADMSG;
}
