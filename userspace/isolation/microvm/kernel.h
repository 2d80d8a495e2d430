/* SPDX-License-Identifier: GPL-2.0-only */
/* The guest's kernel is the host's own or a named one, as a distribution ships it. These log. */
#pragma once

#include "base/util.h"

struct guest_kernel {
	char *image;
	char *modules; /* the directory with modules.dep; NULL for a kernel that has none */
};

/* `named` may be NULL. */
int guest_kernel_find(const char *named, struct guest_kernel *ret);
void guest_kernel_clear(struct guest_kernel *kernel);

/* Returns a memfd that holds an initramfs with cordon-init and the modules that it needs. */
int guest_kernel_make_initramfs(const struct guest_kernel *kernel, const char *init);
