/* SPDX-License-Identifier: MIT */
#include "lib/map/cluster/visible-gpus.h"
#include "tests/unit/suites.h"

#define AMD(node, location, unique) \
	"nodes/" node "/properties=simd_count 4\nlocation_id " location "\nunique_id " unique
#define CARD(bus, vendor, device)                                       \
	"sys/bus/pci/devices/0000:" bus ":00.0/class=0x038000",         \
		"sys/bus/pci/devices/0000:" bus ":00.0/vendor=" vendor, \
		"sys/bus/pci/devices/0000:" bus ":00.0/device=" device
#define NVIDIA(bus, uuid, minor)                                                        \
	CARD(bus, "0x10de", "0x20b0"),                                                  \
		"proc/driver/nvidia/gpus/0000:" bus ":00.0/information=GPU UUID: " uuid \
		"\nDevice Minor: " minor

static struct gputopo_topology *topology;
static const char *forbidden = "";

static void check_access(const struct gputopo_accel *accel, char why[REASON_MAX])
{
	*why = strcmp(accel->id, forbidden) == 0 ? '!' : '\0';
}

static void set(const char *name, const char *value)
{
	ck_assert_int_eq(value ? setenv(name, value, 1) : unsetenv(name), 0);
}

/*
 * Each GPU's position in its runtime, with - for one that is hidden, and then ! for a bad entry.
 */
static void expect(const char *name, const char *value, const char *expected)
{
	char positions[8] = "";
	struct visible_gpus visible;

	set(name, value);
	OK(visible_gpus_find(topology, mask_variable, check_access, &visible));
	for (size_t i = 0; i < visible.count; i++)
		positions[i] =
			"-0123"[visible.gpus[i].position < 0 ? 0 : visible.gpus[i].position + 1];
	positions[visible.count] = *visible.mask_error ? '!' : '\0';
	ck_assert_msg(strcmp(positions, expected) == 0, "%s=%s gave %s", name, value, positions);
	visible_gpus_clear(&visible);
}

START_TEST(rocms_masks_stack)
{
	OK(gputopo_topology_load(TREE(AMD("1", "768", "18446744073709551615"),
				      AMD("2", "512", "17"), AMD("3", "256", "18")),
				 NULL, 0, &topology));
	expect(CUDA_MASK, NULL, "210");
	expect(ROCR_MASK, "", "---");
	expect(ROCR_MASK, "0,0,1", "--0!");
	expect(ROCR_MASK, "gpu-FF,GPU-0000000000000011,GPU-00,2", "-10!");
	expect(ROCR_MASK, "2, 0", "0-1");
	expect(HIP_MASK, "1", "--0");
	expect(CUDA_MASK, "0", "--0!");
	set(ROCR_MASK, NULL);
	expect(HIP_MASK, "", "--0");
	set(CUDA_MASK, NULL);
	expect(HIP_MASK, "0,0,1,7,2", "-10!");
	gputopo_topology_free(topology);
}

START_TEST(cudas_mask_reorders_and_ends_at_a_bad_entry)
{
	OK(gputopo_topology_load(TREE(NVIDIA("01", "GPU-aa1", "0"), NVIDIA("02", "GPU-aa2", "1"),
				      NVIDIA("03", "GPU-b", "2")),
				 NULL, 0, &topology));
	expect(CUDA_MASK, "2,0", "1-0");
	expect(CUDA_MASK, "0,2,-1,1", "0-1!");
	expect(CUDA_MASK, "1,1", "---!");
	expect(CUDA_MASK, "NoDevFiles", "---");
	expect(CUDA_MASK, "GPU-b, GPU-AA2", "-10");
	expect(CUDA_MASK, "GPU-aa", "---!");
	/* Inside a device cgroup, indices start again. */
	forbidden = "gpu0";
	expect(CUDA_MASK, "0", "-0-");
	expect(CUDA_MASK, "2", "---!");
	gputopo_topology_free(topology);
}

START_TEST(mig_instances_go_by_their_ids)
{
	OK(gputopo_topology_load(TREE(NVIDIA("01", "GPU-a", "0"), NVIDIA("02", "GPU-b", "1"),
				      "proc/driver/nvidia/capabilities/gpu0/mig/gi1/ci0/access=",
				      "proc/driver/nvidia/capabilities/gpu0/mig/gi5/ci0/access="),
				 NULL, 0, &topology));
	expect(CUDA_MASK, "MIG-GPU-a/5/0", "-0-");
	expect(CUDA_MASK, "GPU-a", "0--");
	expect(CUDA_MASK, "1", "--0");
	gputopo_topology_free(topology);
}

START_TEST(level_zeros_mask_counts_tiles_and_keeps_the_order)
{
	OK(gputopo_topology_load(TREE(CARD("01", "0x8086", "0x0bd5"),
				      CARD("02", "0x8086", "0x0bd5"),
				      CARD("03", "0x8086", "0x0bd5")),
				 NULL, 0, &topology));
	expect(ZE_MASK, "5,1", "0-1");
	expect(ZE_MASK, "1.0", "---!");
	expect(ZE_HIERARCHY, "COMPOSITE", "-0-");
	expect(ZE_MASK, "2,0.1,1.2", "0-1!");
	gputopo_topology_free(topology);
}

Suite *masks_suite(void)
{
	return SUITE("masks", NULL, rocms_masks_stack, cudas_mask_reorders_and_ends_at_a_bad_entry,
		     mig_instances_go_by_their_ids,
		     level_zeros_mask_counts_tiles_and_keeps_the_order);
}
