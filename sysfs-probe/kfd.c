/* SPDX-License-Identifier: MIT */
/* AMD's compute driver has a node for each NUMA node with CPUs, and for each GPU or partition. */
#include <inttypes.h>

#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/map/topology/builder.h"
#include "lib/map/topology/classify.h"
#include "sysfs-probe/probe.h"
#include "sysfs-probe/sysfs.h"

#define PROPERTIES_MAX 2048
#define LINK_TYPE_XGMI 11
#define LINK_NO_PEER_DMA 16
#define MI300A 0x74a0

struct kfd_node {
	struct gputopo_pci *pci; /* NULL for a CPU */
	int numa_node; /* for a CPU */
	bool is_first, is_alone; /* on its card */
	bool is_cpu;
};

struct kfd {
	int folder;
	struct gputopo_topology *topology;
	struct cpuset ids;
	struct kfd_node *nodes; /* by id */
	bool has_own_numa_nodes;
	int cpus_seen;
};

static const char *read_properties(const struct kfd *kfd, int id, char buffer[PROPERTIES_MAX])
{
	return sysfs_text(kfd->folder, buffer, PROPERTIES_MAX, "%d/properties", id);
}

static int64_t read_memory(const struct kfd *kfd, int id)
{
	char buffer[256];

	return sysfs_value(
		sysfs_text(kfd->folder, buffer, sizeof(buffer), "%d/mem_banks/0/properties", id),
		"size_in_bytes");
}

/* With KFD's folder alone, its CPU nodes are all that is known of the NUMA nodes. */
static int add_cpu(struct kfd *kfd, int id)
{
	struct gputopo_node *node;
	int r;

	kfd->nodes[id].is_cpu = true;
	kfd->nodes[id].numa_node = kfd->cpus_seen++;
	if (!kfd->has_own_numa_nodes)
		return 0;
	r = builder_add_node(kfd->topology, kfd->nodes[id].numa_node, &(struct cpuset){ 0 }, &node);
	if (r == 0)
		node->memory = read_memory(kfd, id);
	return r;
}

/* A partition's number may stand in the function bits, which then name no real function. */
static int find_card(struct kfd *kfd, const char *properties, struct gputopo_pci **card)
{
	int64_t domain = sysfs_value(properties, "domain"),
		location = sysfs_value(properties, "location_id");
	pci_address address =
		(pci_address)(domain < 0 ? 0 : (uint32_t)domain) << 16 | (uint16_t)location;
	int r;

	*card = topology_find_pci(kfd->topology, address);
	address &= ~(pci_address)7;
	if (!*card || !pci_is_accelerator(*card))
		*card = topology_find_pci(kfd->topology, address);
	if (*card)
		return 0;
	r = builder_add_pci(kfd->topology, address, card);
	if (r < 0)
		return r;
	(*card)->vendor_id = PCI_VENDOR_AMD;
	(*card)->device_id = (uint16_t)sysfs_value(properties, "device_id");
	(*card)->tree_hidden = true;
	return builder_link_pci(kfd->topology);
}

/* A node that the device cgroup forbids cannot be read, and the runtime leaves it out too. */
static int place_node(struct kfd *kfd, int id)
{
	char buffer[PROPERTIES_MAX];
	const char *properties = read_properties(kfd, id, buffer);
	struct kfd_node *node = &kfd->nodes[id];
	int r = sysfs_value(properties, "cpu_cores_count") > 0 ? add_cpu(kfd, id) : 0;

	if (r < 0 || sysfs_value(properties, "simd_count") <= 0 ||
	    sysfs_value(properties, "location_id") < 0)
		return r;
	r = find_card(kfd, properties, &node->pci);
	if (r < 0)
		return r;
	node->pci->is_card = node->is_first = node->is_alone = true;
	for (struct kfd_node *before = kfd->nodes; before < node; before++)
		if (before->pci == node->pci)
			node->is_first = node->is_alone = before->is_alone = false;
	return 0;
}

/* The caches are listed by level, with hundreds of the first. */
static int64_t read_l2_size(const struct kfd *kfd, int id, int64_t caches)
{
	for (int64_t cache = caches - 1; cache >= 0 && cache >= caches - 16; cache--) {
		char buffer[256];
		const char *text = sysfs_text(kfd->folder, buffer, sizeof(buffer),
					      "%d/caches/%" PRId64 "/properties", id, cache);

		if (sysfs_value(text, "level") == 2)
			return sysfs_kilobytes(text, "size");
	}
	return UNKNOWN;
}

static void describe_identity(const char *properties, struct descriptor *gpu)
{
	const char *unique = text_find_value(properties, "unique_id");
	int64_t target = sysfs_value(properties, "gfx_target_version");
	int64_t minor = sysfs_value(properties, "drm_render_minor");

	if (unique && strtoull(unique, NULL, 10))
		descriptor_format(gpu, GPUTOPO_FIELD_UUID, "GPU-%016llx",
				  strtoull(unique, NULL, 10));
	if (target > 0)
		descriptor_format(gpu, GPUTOPO_FIELD_ARCHITECTURE, "gfx%" PRId64 "%x%x",
				  target / 10000, (unsigned int)(target / 100 % 100),
				  (unsigned int)(target % 100));
	if (minor > 0)
		descriptor_add_file(gpu, "/dev/dri/renderD%" PRId64, minor);
	descriptor_add_file(gpu, "/dev/kfd");
}

static int describe(const struct kfd *kfd, int id, int index)
{
	static const char *const capabilities[][2] = {
		{ "kfd.xccs", "num_xcc" },
		{ "kfd.sdma_engines", "num_sdma_engines" },
		{ "kfd.max_waves_per_simd", "max_waves_per_simd" },
		{ "kfd.firmware", "fw_version" },
	};
	const struct kfd_node *node = &kfd->nodes[id];
	struct descriptor *gpu =
		node->is_alone ? builder_card(node->pci) : builder_add_partition(node->pci);
	char buffer[PROPERTIES_MAX];
	const char *properties = read_properties(kfd, id, buffer);
	int64_t simds_per_unit = sysfs_value(properties, "simd_per_cu");

	if (!gpu || !properties)
		return gpu ? 0 : -EINVAL;
	describe_identity(properties, gpu);
	descriptor_set_number(gpu, GPUTOPO_FIELD_ROCM_INDEX, index);
	descriptor_set_number(gpu, GPUTOPO_FIELD_MEMORY, read_memory(kfd, id));
	descriptor_set_number(gpu, GPUTOPO_FIELD_LOCAL_MEMORY,
			      sysfs_kilobytes(properties, "lds_size_in_kb"));
	descriptor_set_number(gpu, GPUTOPO_FIELD_L2_CACHE,
			      read_l2_size(kfd, id, sysfs_value(properties, "caches_count")));
	descriptor_set_number(gpu, GPUTOPO_FIELD_CLOCK_MHZ,
			      sysfs_value(properties, "max_engine_clk_fcompute"));
	descriptor_set_number(gpu, GPUTOPO_FIELD_WARP_WIDTH,
			      sysfs_value(properties, "wave_front_size"));
	if (simds_per_unit > 0)
		descriptor_set_number(gpu, GPUTOPO_FIELD_COMPUTE_UNITS,
				      sysfs_value(properties, "simd_count") / simds_per_unit);
	if (node->is_cpu || node->pci->device_id == MI300A)
		descriptor_set_number(gpu, GPUTOPO_FIELD_UNIFIED_MEMORY, true);
	for (size_t i = 0; i < ARRAY_SIZE(capabilities); i++)
		if (sysfs_value(properties, capabilities[i][1]) >= 0)
			descriptor_add_capability(gpu, capabilities[i][0], "%" PRId64,
						  sysfs_value(properties, capabilities[i][1]));
	return 0;
}

static int add_link(const struct kfd *kfd, struct gputopo_pci *from, const char *properties,
		    bool is_direct)
{
	int64_t id = sysfs_value(properties, "node_to"), flags = sysfs_value(properties, "flags");
	int64_t megabytes = sysfs_value(properties, "max_bandwidth");
	struct link link = { LINK_XGMI, .count = UNKNOWN, .bytes_per_second = UNKNOWN };
	const struct kfd_node *to =
		id < CPUSET_MAX && cpuset_has(&kfd->ids, (int)id) ? &kfd->nodes[id] : NULL;

	/* For a card that sysfs knows, KFD would say node 0 in place of unknown. */
	if (to && to->is_cpu && is_direct && kfd->has_own_numa_nodes && from->numa_node == UNKNOWN)
		from->numa_node = to->numa_node;
	if (!to || !to->pci)
		return 0;
	link.to = to->pci->address;
	if (sysfs_value(properties, "type") != LINK_TYPE_XGMI)
		link.type = LINK_PEER_ALLOWED;
	else if (megabytes > 0 && megabytes < INT_MAX)
		link.bytes_per_second = megabytes * 1000000;
	if (flags > 0 && flags & LINK_NO_PEER_DMA)
		link = (struct link){ LINK_PEER_REFUSED, link.to, UNKNOWN, UNKNOWN,
				      "amdgpu has turned peer DMA off between them" };
	return builder_add_link(from, link);
}

static int add_links(const struct kfd *kfd, int id, const char *kind)
{
	struct cpuset links;
	int r = 0;

	sysfs_numbered(kfd->folder, "", &links, "%d/%s", id, kind);
	cpuset_foreach (link, &links) {
		char buffer[512];
		const char *properties = sysfs_text(kfd->folder, buffer, sizeof(buffer),
						    "%d/%s/%d/properties", id, kind, link);

		if (r == 0)
			r = add_link(kfd, kfd->nodes[id].pci, properties,
				     strcmp(kind, "io_links") == 0);
	}
	return r;
}

int probe_kfd(int root, const char *nodes, struct gputopo_topology *topology)
{
	AUTO_CLOSEDIR DIR *folder = sysfs_folder(root, "%s", nodes);
	AUTO_FREE struct kfd_node *by_id = folder ? calloc(CPUSET_MAX, sizeof(*by_id)) : NULL;
	struct kfd kfd = { folder ? dirfd(folder) : -1, topology, .nodes = by_id,
			   .has_own_numa_nodes = !topology->nodes.count };
	int gpus = 0, r = 0;

	if (!by_id)
		return folder ? error_no_memory() : 0;
	sysfs_numbered(kfd.folder, "", &kfd.ids, ".");
	cpuset_foreach (id, &kfd.ids)
		if (r == 0)
			r = place_node(&kfd, id);
	cpuset_foreach (id, &kfd.ids) {
		if (r == 0 && by_id[id].pci)
			r = describe(&kfd, id, gpus++);
		/* A card's other partitions have the same links, and there are thousands. */
		if (r == 0 && by_id[id].is_first)
			r = add_links(&kfd, id, "io_links");
		if (r == 0 && by_id[id].is_first)
			r = add_links(&kfd, id, "p2p_links");
	}
	return r;
}
