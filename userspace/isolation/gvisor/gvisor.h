/* SPDX-License-Identifier: GPL-2.0-only */
/* gVisor's runsc, from an OCI bundle in the sandbox's TMPDIR. */
#pragma once

#include "isolation/isolation.h"

extern const struct isolation_runtime gvisor_runtime;
