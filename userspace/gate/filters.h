/* SPDX-License-Identifier: GPL-2.0-only */
/* The seccomp programs. scripts/generate-filters.c makes them when cordon is built. */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>

/* Lets the sandbox make harmless calls, and sends all others to the gate. */
/* The gate makes these two. They have the same numbers on every architecture, from Linux 6.8. */
#define SYS_STATMOUNT 457
#define SYS_LISTMOUNT 458

extern const struct sock_fprog sandbox_filter;

/* The same, but the calls that read metadata go to the gate too. */
extern const struct sock_fprog metadata_hiding_filter;

/* Lets the gate make the calls that it needs, which leaves out execve() and fork(). */
extern const struct sock_fprog gate_filter;
