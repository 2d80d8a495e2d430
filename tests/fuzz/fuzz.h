/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include "base/util.h"
#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
