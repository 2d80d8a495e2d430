/* SPDX-License-Identifier: GPL-2.0-only */
/* Keeps a reload or an unload from freeing, by accident, what a deny policy confines. */
#pragma once

#include "backend/bpf/kernel.h"
#include "host/plan.h"

/* The cgroup of an attached policy's proxy has this name, followed by the policy's index. */
#define PROXY_CGROUP_PREFIX "cordon-proxy-"

/* This directory has a marker for each unit that a policy binds, for AssertPathExists=. */
#define ATTACHED_UNITS RUNTIME_DIRECTORY "/attached"

/*
 * Call this before the attached policies change. `next` has a bit for the index of each deny policy
 * in the inactive bank. Unless forced, it fails if a process would lose a deny policy. It stops
 * each idle slice that would, so that no unit starts there unconfined. Logs its failures.
 */
int detach_prepare(const struct kernel *kernel, uint32_t next, bool force);

/* Fails as detach_prepare() does if a process would lose a deny policy, and stops no slice. */
int detach_check(const struct kernel *kernel, uint32_t next, bool force);
