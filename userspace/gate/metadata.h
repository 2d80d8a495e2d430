/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The calls that read a file's metadata. They are so common that the filter sends them to the gate
 * only if the policy has hide_metadata. Each function returns as a handler does, and `buffer` is an
 * address in the caller's memory.
 */
#pragma once

#include "gate/attributes.h"

long gate_stat(struct call *call, struct file_argument argument, uint64_t buffer);
long gate_statx(struct call *call, struct file_argument argument, unsigned mask, uint64_t buffer);
long gate_readlink(struct call *call, int dirfd, uint64_t path, uint64_t buffer, int size);
long gate_listxattr(struct call *call, struct file_argument argument, uint64_t buffer, size_t size);
