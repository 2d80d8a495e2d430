// SPDX-License-Identifier: GPL-2.0-only

#include "test.h"

#include "base/file.h"
#include <sys/stat.h>

TEST(paths)
{
	ASSERT_TEXT(keep(path_absolute("/a/b", "../c//./d/")), "/a/c/d");
	ASSERT_TEXT(keep(path_absolute("/a", "/../..")), "/");
	ASSERT_TEXT(path_within("/a/b", "/a"), "/b");
	ASSERT_TEXT(path_within("/a", "/"), "/a");
	ASSERT_TEXT(path_within("/", "/"), "");
	CU_ASSERT_PTR_NULL(path_within("/ab", "/a"));
}

TEST(reading_is_bounded)
{
	char *text = NULL;

	put("five", "12345");
	CU_ASSERT_EQUAL(file_read("five", 5, &text, NULL), 0);
	ASSERT_TEXT(keep(text), "12345");
	CU_ASSERT_EQUAL(file_read("five", 4, &text, NULL), -EFBIG);
	CU_ASSERT_EQUAL(file_read("/dev/zero", 1 << 20, &text, NULL), -EFBIG);
	CU_ASSERT(mkfifo("fifo", 0600) == 0 && !file_first_line("fifo"));
}

TEST(removal_follows_no_link)
{
	CU_ASSERT(!mkdir("tree", 0700) && !mkdir("other", 0700) &&
	          !symlink("../other", "tree/link"));
	put("other/file", "");
	CU_ASSERT_EQUAL(tree_remove("tree"), 0);
	CU_ASSERT(access("tree", F_OK) < 0 && access("other/file", F_OK) == 0);
}
