// SPDX-License-Identifier: GPL-2.0-only

#include "test.h"

#include "base/text.h"

TEST(terminal_text_has_no_controls)
{
	ASSERT_TEXT(keep(text_printable("é\x1b[2J\n\x7f")), "é\\x1b[2J\\x0a\\x7f");
	ASSERT_TEXT(keep(text_printable("\xc2\x9b|\xff|\xe2\x80\xa8")),
	            "\\xc2\\x9b|\\xff|\\xe2\\x80\\xa8");
}

TEST(broken_utf8_is_replaced)
{
	ASSERT_TEXT(keep(text_utf8("a€😀")), "a€😀");
	ASSERT_TEXT(keep(text_utf8("\xc0\xaf")), "��");
	ASSERT_TEXT(keep(text_utf8("\xed\xa0\x80")), "���");
	ASSERT_TEXT(keep(text_utf8("\xf4\x90\x80\x80")), "����");
	ASSERT_TEXT(keep(text_utf8("a\xe2\x82")), "a��");
}

TEST(quoting)
{
	ASSERT_TEXT(keep(text_shell_word("/a/b.c:80")), "/a/b.c:80");
	ASSERT_TEXT(keep(text_shell_word("$(x) y")), "'$(x) y'");
	ASSERT_TEXT(keep(text_shell_word("it's\n\\")), "$'it\\'s\\x0a\\\\'");
	ASSERT_TEXT(keep(text_shell_word("")), "''");
	ASSERT_TEXT(keep(text_yaml_string("\"\\\n#")), "\"\\\"\\\\\\u000a#\"");
}

TEST(numbers)
{
	static const char *const bad[] = {"",   "-1",  "+1",    " 1",
	                                  "1 ", "0x1", "65536", "99999999999999999999999"};
	unsigned long number = 0;

	CU_ASSERT(text_to_number("65535", 65535, &number) && number == 65535);
	for (size_t i = 0; i < ELEMENTS(bad); i++)
		CU_ASSERT_FALSE(text_to_number(bad[i], 65535, &number));
}
