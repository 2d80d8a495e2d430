/* SPDX-License-Identifier: GPL-2.0-only */
/* A Model Context Protocol server on the standard streams, whose tools work inside one sandbox. */
#pragma once

struct mcp_server {
	const char *sandbox; /* its id */
	const char *directory;
	const char *version; /* cordon's */
};

/* Serves until the standard input has ended and all calls are answered. Logs its failures. */
int mcp_serve(const struct mcp_server *server);
