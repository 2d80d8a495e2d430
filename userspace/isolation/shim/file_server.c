// SPDX-License-Identifier: GPL-2.0-only

#include "isolation/shim/file_server.h"

#include "base/file.h"
#include "base/log.h"
#include "checked/caller.h"
#include "isolation/link/settings.h"
#include <sys/param.h>
#include <sys/prctl.h>

#define PAGE 4096

/* The protocol of Linux 6.1. */
#define PROTOCOL_MINOR 37

static ssize_t negotiate(struct file_call *call)
{
	const uint32_t wanted = FUSE_ASYNC_READ | FUSE_ATOMIC_O_TRUNC | FUSE_BIG_WRITES |
	                        FUSE_DONT_MASK | FUSE_AUTO_INVAL_DATA | FUSE_PARALLEL_DIROPS |
	                        FUSE_HANDLE_KILLPRIV | FUSE_MAX_PAGES;

	call->reply->init = (struct fuse_init_out){.major = FUSE_KERNEL_VERSION,
	                                           .minor = PROTOCOL_MINOR,
	                                           .max_readahead = MAX_FILE_DATA,
	                                           .flags = call->request->init.flags & wanted,
	                                           .max_write = MAX_FILE_DATA,
	                                           .max_pages = MAX_FILE_DATA / PAGE,
	                                           .time_gran = 1};
	return sizeof(call->reply->init);
}

enum operand {
	ON_PATH,
	ON_NODE, /* which need not have a path any more */
	ON_HANDLE,
};

static const struct operation {
	file_operation_fn *serve;
	enum operand operand;
} operations[] = {
	[FUSE_LOOKUP] = {.serve = file_lookup},
	[FUSE_GETATTR] = {.serve = file_getattr, .operand = ON_NODE},
	[FUSE_SETATTR] = {.serve = file_setattr, .operand = ON_NODE},
	[FUSE_READLINK] = {.serve = file_readlink},
	[FUSE_SYMLINK] = {.serve = file_make},
	[FUSE_MKNOD] = {.serve = file_make},
	[FUSE_MKDIR] = {.serve = file_make},
	[FUSE_UNLINK] = {.serve = file_remove},
	[FUSE_RMDIR] = {.serve = file_remove},
	[FUSE_RENAME] = {.serve = file_rename},
	[FUSE_RENAME2] = {.serve = file_rename},
	[FUSE_LINK] = {.serve = file_link},
	[FUSE_ACCESS] = {.serve = file_access},
	[FUSE_STATFS] = {.serve = file_statfs, .operand = ON_NODE},
	[FUSE_OPEN] = {.serve = file_open, .operand = ON_NODE},
	[FUSE_OPENDIR] = {.serve = file_open, .operand = ON_NODE},
	[FUSE_CREATE] = {.serve = file_create},
	[FUSE_READ] = {.serve = file_read_data, .operand = ON_HANDLE},
	[FUSE_WRITE] = {.serve = file_write_data, .operand = ON_HANDLE},
	[FUSE_READDIR] = {.serve = file_readdir, .operand = ON_HANDLE},
	[FUSE_FSYNC] = {.serve = file_sync, .operand = ON_HANDLE},
	[FUSE_FSYNCDIR] = {.serve = file_sync, .operand = ON_HANDLE},
	[FUSE_FALLOCATE] = {.serve = file_allocate, .operand = ON_HANDLE},
	[FUSE_FLUSH] = {.serve = file_flush, .operand = ON_HANDLE},
	[FUSE_RELEASE] = {.serve = file_release, .operand = ON_HANDLE},
	[FUSE_RELEASEDIR] = {.serve = file_release, .operand = ON_HANDLE},
};

static ssize_t dispatch(struct file_call *call)
{
	const struct file_request *request = call->request;
	const struct operation *operation;

	if (request->header.opcode == FUSE_INIT)
		return negotiate(call);
	assert(request->header.opcode < ELEMENTS(operations));
	operation = &operations[request->header.opcode];
	if (operation->operand == ON_HANDLE) {
		call->node = node_by_fd(&call->server->nodes, request->handle);
		call->fd = (int)request->handle;
		return call->node ? operation->serve(call) : -EBADF;
	}
	call->node = node_by_id(&call->server->nodes, request->header.nodeid);
	if (!call->node)
		return -ESTALE;
	call->path_error = node_path(call->node, request->name, call->path);
	if (call->path_error == -ESTALE && request->name)
		return -ENOENT;
	return call->path_error < 0 && operation->operand == ON_PATH ? call->path_error
	                                                             : operation->serve(call);
}

/* Serves the requests that get no reply. Returns false for any other. */
static bool forget(struct file_server *server, const struct file_request *request)
{
	struct fuse_forget_one entry;

	if (request->header.opcode == FUSE_FORGET) {
		node_forget(&server->nodes, request->header.nodeid, request->forget.nlookup);
		return true;
	}
	if (request->header.opcode != FUSE_BATCH_FORGET)
		return false;
	for (size_t i = 0; i < request->batch_forget.count; i++) {
		memcpy(&entry, request->data + i * sizeof(entry), sizeof(entry));
		node_forget(&server->nodes, entry.nodeid, entry.nlookup);
	}
	return true;
}

void file_server_invalidate(const struct file_server *server, const struct file_node *node)
{
	const struct {
		struct fuse_out_header header;
		struct fuse_notify_inval_inode_out inode;
	} message = {.header = {.len = sizeof(message), .error = FUSE_NOTIFY_INVAL_INODE},
	             .inode = {.ino = node->id, .off = -1}};

	stream_write(server->socket, &message, sizeof(message));
}

static int serve(struct file_server *server, const char *bytes, size_t size)
{
	static struct {
		struct fuse_out_header header;
		__typeof__(*((struct file_call *)0)->reply) body;
	} reply;
	struct file_request request;
	ssize_t r = file_request_parse(bytes, size, &request);
	struct file_call call;

	if (r == -EBADMSG)
		return -EBADMSG;
	if (r >= 0 && forget(server, &request))
		return 0;
	call.server = server;
	call.request = &request;
	call.reply = &reply.body;
	if (request.header.pid != FILE_CALLER_ANY)
		prctl(PR_SET_NAME, request.header.pid == FILE_CALLER_GIT
		                           ? FILE_SERVER_NAME_FOR_GIT
		                           : FILE_SERVER_NAME_IN_SCRIPT);
	if (r >= 0)
		r = dispatch(&call);
	if (request.header.pid != FILE_CALLER_ANY)
		prctl(PR_SET_NAME, FILE_SERVER_NAME);
	reply.header = (struct fuse_out_header){.len = sizeof(reply.header) + MAX(r, 0),
	                                        .error = (int32_t)MIN(r, 0),
	                                        .unique = request.header.unique};
	return stream_write(server->socket, &reply, reply.header.len);
}

static int serve_all(struct file_server *server)
{
	static char bytes[MAX_FILE_MESSAGE];

	for (;;) {
		uint32_t size;
		int r = stream_read(server->socket, bytes, sizeof(struct fuse_in_header));

		if (r < 0)
			return r;
		memcpy(&size, bytes, sizeof(size));
		if (size < sizeof(struct fuse_in_header) || size > sizeof(bytes))
			return -EBADMSG;
		r = stream_read(server->socket, bytes + sizeof(struct fuse_in_header),
		                size - sizeof(struct fuse_in_header));
		if (r >= 0)
			r = serve(server, bytes, size);
		if (r < 0)
			return r;
	}
}

int file_server_main(int socket, const strings *settings)
{
	struct file_server server = {.socket = socket,
	                             .uid = getuid(),
	                             .gid = getgid(),
	                             .for_root = settings_get(settings, SET_ROOT),
	                             .settings = settings,
	                             .staged_fd = -EBADF};
	struct stat proc;
	int r;

	prctl(PR_SET_NAME, FILE_SERVER_NAME);
	if (stat("/proc", &proc) < 0) {
		log_message(errno, "cannot find /proc: %m");
		return EXIT_CORDON;
	}
	server.proc = proc.st_dev;
	nodes_init(&server.nodes);
	r = serve_all(&server);
	nodes_clear(&server.nodes);
	if (r == -EBADMSG)
		log_notice("the guest has sent a malformed request for a file");
	return r == -EBADMSG ? EXIT_CORDON : EXIT_SUCCESS;
}
