/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds what a GraphQL request does. */
#pragma once

#include "base/util.h"

#define MAX_GRAPHQL_BODY (1 << 20)

/*
 * Reads a request's JSON body. Appends "query FIELD", "mutation FIELD" or "subscription FIELD" for
 * each top-level field of each operation in it. Returns NULL, or why the request cannot be checked.
 */
const char *graphql_list_fields(const char *body, size_t size, strings *fields);
