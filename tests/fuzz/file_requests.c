// SPDX-License-Identifier: GPL-2.0-only
/* The parser of a guest's requests for files, and the table of nodes. No file is touched. */

#include "fuzz.h"

#include "isolation/shim/file_nodes.h"
#include "isolation/shim/file_request.h"
#include <sys/param.h>

/* Changes the table as the server does when the request succeeds. */
static void apply(struct file_nodes *nodes, const struct file_request *request)
{
	struct file_node *node = node_by_id(nodes, request->header.nodeid), *other;
	struct stat status = {.st_mode = request->header.uid & S_IFMT,
	                      .st_ino = request->header.gid};
	char path[PATH_MAX];

	if (request->header.opcode == FUSE_FORGET)
		node_forget(nodes, request->header.nodeid, request->forget.nlookup);
	else if (request->header.opcode == FUSE_RELEASE && node_by_fd(nodes, request->handle))
		node_close_fd(nodes, (int)request->handle);
	else if (!node || node_path(node, request->name, path) < 0)
		return;
	else if (request->header.opcode == FUSE_OPEN)
		node_add_fd(nodes, node, dup(STDERR_FILENO));
	else if (request->header.opcode == FUSE_UNLINK)
		node_remove(nodes, node, request->name);
	else if (request->new_name && (other = node_by_id(nodes, request->rename.newdir)))
		node_rename(nodes, node, request->name, other, request->new_name,
		            request->rename.flags & RENAME_EXCHANGE);
	else if (request->name) {
		assert(path[0] == '/' && !strstr(path, "/../") && !endswith(path, "/.."));
		file_version_update(&node_look_up(nodes, node, request->name, &status)->told,
		                    &status);
	}
}

/* The first byte of each request is its length. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct file_nodes nodes;

	nodes_init(&nodes);
	for (size_t at = 0, length; at < size; at += length) {
		_cleanup_free_ char *bytes = NULL;
		struct file_request request;

		length = MIN(MAX(data[at], 1), size - at);
		bytes = memcpy(xcalloc(length, 1), data + at, length);
		if (file_request_parse(bytes, length, &request) < 0)
			continue;
		if (request.header.opcode == FUSE_WRITE)
			assert(request.data + request.write.size <= bytes + length);
		apply(&nodes, &request);
	}
	nodes_clear(&nodes);
	return 0;
}
