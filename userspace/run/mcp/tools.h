/* SPDX-License-Identifier: GPL-2.0-only */
/* The tools of `cordon mcp`. Each runs a command in the sandbox, so the policy binds them all. */
#pragma once

#include <jansson.h>

struct mcp_tool;

/* Returns the array for tools/list. */
json_t *mcp_tools_describe(void);

/* Returns NULL if there is no tool with this name. */
const struct mcp_tool *mcp_tool_find(const char *name);

/* Returns the result for tools/call. It replaces the standard streams, so call it in a child. */
json_t *mcp_tool_call(const struct mcp_tool *tool, const char *sandbox, json_t *arguments);
