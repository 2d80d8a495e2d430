/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include "base/util.h"

/* Where the host's files are mounted in the initramfs. */
#define HOST_FILES "/host"

/*
 * Makes the host's files the root, with the guest's own /dev, /proc and /sys. With SET_ROOT they
 * lie beneath an overlay in memory, but for those that stay in place. Logs its failures.
 */
int mounts_set_up(const strings *settings);
