/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include <linux/filter.h>

/* Stops the calls that checked_client_serve() takes, and allows all others.
 * scripts/generate-filters.c makes it. */
extern const struct sock_fprog checked_filter;

/* Does the same for gofer_serve(). */
extern const struct sock_fprog gofer_filter;
