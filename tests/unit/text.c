/* SPDX-License-Identifier: MIT */
#include "lib/base/text.h"
#include "lib/base/units.h"

#include "lib/base/cpuset.h"
#include "lib/map/topology/pci-address.h"
#include "tests/unit/suites.h"

START_TEST(sizes_are_read_as_people_type_them)
{
	static const char *const good[] = { "2G", "2GiB", "2 g", "2gb", "2048M", "2147483648" };
	static const char *const bad[] = { "",	 "G",	 "-1",		 "1.5G",
					   "2X", "0x10", "99999999999T", "99999999999999999999" };
	size_t size;

	for (size_t i = 0; i < ARRAY_SIZE(good); i++)
		ck_assert_msg(text_parse_size(good[i], &size) && size == 2 * GIB, "%s", good[i]);
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		ck_assert_msg(!text_parse_size(bad[i], &size), "%s", bad[i]);
	ck_assert(!text_parse_count("2k", &size));
}

START_TEST(times_are_read_as_people_type_them)
{
	static const char *const good[] = { "90", "1.5M", "90000 ms", "0.025h", "1.5 min" };
	static const char *const bad[] = { "", "-1", "10x", "1e3", "99999999999d" };

	for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
		ck_assert_msg(text_parse_milliseconds(good[i]) == 90000, "%s", good[i]);
		ck_assert_msg(text_parse_milliseconds(bad[i]) == 0, "%s", bad[i]);
	}
}

START_TEST(sizes_are_written_in_binary_units)
{
	ck_assert(strcmp(SIZE_TEXT(1023), "1023 B") == 0);
	ck_assert(strcmp(SIZE_TEXT(1536 * MIB), "1.5 GiB") == 0);
	ck_assert(strcmp(SIZE_TEXT(SIZE_MAX), "16 EiB") == 0);
}

START_TEST(an_error_message_is_one_printable_line)
{
	error_describe("a%sb", "\n\033[2J\xff");
	ck_assert_str_eq(gputopo_error_message(), "a??[2J?b");
	ck_assert_int_eq(gputopo_error_set(-EINVAL, "100%s\n"), -EINVAL);
	ck_assert_str_eq(gputopo_error_message(), "100%s?");
	/* Good characters, then a C1 control, an overlong slash, a surrogate and a cut one. */
	error_describe(
		"%s",
		"\xc3\xa9\xe6\xb3\x8a\xf0\x9f\x8e\xa8 \xc2\x9b \xc0\xaf \xed\xa0\x80 \xe6\xb3");
	ck_assert_str_eq(gputopo_error_message(),
			 "\xc3\xa9\xe6\xb3\x8a\xf0\x9f\x8e\xa8 ?? ?? ??? ??");
}

START_TEST(cpu_lists_survive_a_round_trip)
{
	unsigned int state = 1;

	for (int round = 0; round < 200; round++) {
		struct cpuset set = { 0 }, again;
		AUTO_FREE char *text = NULL;

		for (int i = 0; i < round * 4; i++)
			cpuset_add(&set, rand_r(&state) % (round % 2 ? CPUSET_MAX : 200));
		OK(cpuset_format(&set, &text));
		ck_assert(cpuset_parse_list(text, &again));
		ck_assert_mem_eq(&set, &again, sizeof(set));
	}
}

START_TEST(cpu_masks_and_lists_are_in_the_kernels_form)
{
	static const char *const bad[] = { "3-1", "1-", "a", "1,,2", "8192", "-1" };
	AUTO_FREE char *text = NULL;
	struct cpuset set;

	ck_assert(cpuset_parse_mask("00000003,0000010f", &set));
	OK(cpuset_format(&set, &text));
	ck_assert_str_eq(text, "0-3,8,32-33");
	ck_assert(cpuset_parse_mask("0x1,,0x2", &set));
	ck_assert(cpuset_count(&set) == 2 && cpuset_has(&set, 64) && cpuset_has(&set, 1));
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		ck_assert_msg(!cpuset_parse_list(bad[i], &set), "%s", bad[i]);
}

START_TEST(pci_addresses_take_wide_domains_and_either_case)
{
	char text[PCI_ADDRESS_MAX];
	pci_address address;

	ck_assert(pci_address_parse("10000:AF:1f.7", &address));
	pci_address_format(address, text);
	ck_assert_str_eq(text, "10000:af:1f.7");
	ck_assert(!pci_address_parse("0000:00:20.0", &address));
	ck_assert(!pci_address_parse("0000:00:00.0x", &address));
}

Suite *text_suite(void)
{
	return SUITE("text", NULL, sizes_are_read_as_people_type_them,
		     times_are_read_as_people_type_them, sizes_are_written_in_binary_units,
		     an_error_message_is_one_printable_line, cpu_lists_survive_a_round_trip,
		     cpu_masks_and_lists_are_in_the_kernels_form,
		     pci_addresses_take_wide_domains_and_either_case);
}
