/* SPDX-License-Identifier: MIT */
#include "lib/topology/rocm-masks.h"
#include "tests/unit/suites.h"

#define GPU(node, location, unique) \
	"nodes/" node "/properties=simd_count 4\nlocation_id " location "\nunique_id " unique

/* The HIP index of each GPU in PCI order, with - for one that is hidden. */
static void expect(const struct gputopo_topology *topology, const char *rocr, const char *hip,
		   const char *cuda, const char *expected)
{
	char indices[4] = "";
	const char *variable;

	for (size_t i = 0; i < 3; i++) {
		int index = rocm_hip_index(topology->accels.items[i],
					   (struct rocm_masks){ rocr, hip, cuda }, &variable);

		indices[i] = "-012"[index < 0 ? 0 : index + 1];
	}
	ck_assert_str_eq(indices, expected);
}

START_TEST(rocms_masks_stack)
{
	struct gputopo_topology *topology;

	OK(gputopo_topology_load(TREE(GPU("1", "768", "18446744073709551615"),
				      GPU("2", "512", "17"), GPU("3", "256", "18")),
				 NULL, 0, &topology));
	expect(topology, NULL, NULL, NULL, "210");
	expect(topology, "", NULL, NULL, "---");
	expect(topology, "2, 0", NULL, NULL, "0-1");
	expect(topology, "2,0", "1", "0", "--0");
	expect(topology, NULL, "", "1", "-0-");
	expect(topology, "0,0,1", NULL, NULL, "--0");
	expect(topology, NULL, "0,0,1,7,2", NULL, "-10");
	expect(topology, "gpu-FF,GPU-0000000000000011,GPU-00,2", NULL, NULL, "-10");
	gputopo_topology_free(topology);
}

Suite *masks_suite(void)
{
	return SUITE("masks", NULL, rocms_masks_stack);
}
