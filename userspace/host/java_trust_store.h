/* SPDX-License-Identifier: GPL-2.0-only */
/* Java reads no PEM file of roots, so it is given the same certificates as a key store. */
#pragma once

#include "base/util.h"

/* Writes the plain certificates of a PEM text to `out` in the JKS format, which every Java reads.
 */
void java_trust_store_write(const char *pem, FILE *out);
