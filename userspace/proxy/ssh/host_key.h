/* SPDX-License-Identifier: GPL-2.0-only */
/* Checks what an SSH server has signed with its host key. */
#pragma once

#include "proxy/ssh/wire.h"

/* Whether `signature` is that of `key` on `data`. Knows Ed25519, ECDSA, and RSA with SHA-2. */
bool host_key_verify(struct wire key, struct wire signature, struct wire data);
