/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include <stdio.h>

/* Prints the rows of the table in docs/isolation.md that apply to the isolation with this name. */
void isolation_print_differences(const char *name, FILE *out);
