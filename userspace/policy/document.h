/* SPDX-License-Identifier: GPL-2.0-only */
/* YAML text to a tree of nodes, within bounds, with errors that say what to type instead. */
#pragma once

#include "policy/policy.h"
#include <yaml.h>

int document_parse(const char *label, const char *text, size_t size, yaml_document_t *ret,
                   char **error);
