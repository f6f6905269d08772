/* SPDX-License-Identifier: MIT */
/* hwloc's bridges, PCI devices, and the runtimes' devices below those. */
#include <stdio.h>

#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/map/import/hwloc.h"
#include "lib/map/topology/bridges.h"
#include "lib/map/topology/classify.h"

#define KILOBYTES 1024
#define PORT_STATE_ACTIVE 4

/* Where an object hangs. */
struct place {
	int node;
	char root[32];
	pci_address parent;
};

const char *hwloc_info(const struct element *object, const char *name)
{
	const struct element *child;

	vector_foreach (child, &object->children)
		if (xml_is(child, "info") && xml_has(child, "name", name))
			return xml_attribute(child, "value");
	return NULL;
}

int64_t hwloc_info_number(const struct element *object, const char *name, int64_t unit)
{
	const char *text = hwloc_info(object, name);
	int64_t number = text ? strtoll(text, NULL, 10) : 0;

	return number <= 0 || __builtin_mul_overflow(number, unit, &number) ? UNKNOWN : number;
}

/* The number in a name such as "cuda3", or UNKNOWN. */
static int64_t index_in(const char *name, const char *prefix)
{
	const char *digits = text_starts_with(name, prefix) ? name + strlen(prefix) : "";

	return *digits >= '0' && *digits <= '9' ? strtoll(digits, NULL, 10) : UNKNOWN;
}

static int add_end(struct hwloc *hwloc, const struct element *object, struct gputopo_pci *pci)
{
	const char *hive = hwloc_info(object, "XGMIHiveID");
	struct hwloc_end *end = vector_push_new(&hwloc->ends, sizeof(*end));

	if (!end)
		return -ENOMEM;
	end->pci = pci;
	end->hive = hive ? strtoull(hive, NULL, 16) : 0;
	return xml_number(object, "gp_index", 10, INT64_MAX, &end->gp_index);
}

static void describe_gpu(const struct element *device, const char *name, struct descriptor *gpu)
{
	static const struct {
		const char *key;
		enum gputopo_field field;
		int64_t unit;
	} numbers[] = {
		{ "OpenCLGlobalMemorySize", GPUTOPO_FIELD_MEMORY, KILOBYTES },
		{ "OpenCLComputeUnits", GPUTOPO_FIELD_COMPUTE_UNITS, 1 },
		{ "RSMIVRAMSize", GPUTOPO_FIELD_MEMORY, KILOBYTES },
		{ "CUDAGlobalMemorySize", GPUTOPO_FIELD_MEMORY, KILOBYTES },
		{ "CUDAMultiProcessors", GPUTOPO_FIELD_COMPUTE_UNITS, 1 },
		{ "CUDAL2CacheSize", GPUTOPO_FIELD_L2_CACHE, KILOBYTES },
		{ "CUDASharedMemorySizePerMP", GPUTOPO_FIELD_LOCAL_MEMORY, KILOBYTES },
	};
	const char *uuid = hwloc_info(device, "AMDUUID");

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		descriptor_set_number(gpu, numbers[i].field,
				      hwloc_info_number(device, numbers[i].key, numbers[i].unit));
	if (!gpu->values[GPUTOPO_FIELD_NAME].known)
		descriptor_set_text(gpu, GPUTOPO_FIELD_NAME, hwloc_info(device, "GPUModel"));
	descriptor_set_text(gpu, GPUTOPO_FIELD_UUID, hwloc_info(device, "NVIDIAUUID"));
	if (uuid && strtoull(uuid, NULL, 16))
		descriptor_format(gpu, GPUTOPO_FIELD_UUID, "GPU-%016llx", strtoull(uuid, NULL, 16));
	descriptor_set_number(gpu, GPUTOPO_FIELD_NVML_INDEX, index_in(name, "nvml"));
	descriptor_set_number(gpu, GPUTOPO_FIELD_CUDA_INDEX, index_in(name, "cuda"));
	if (index_in(name, "opencl") >= 0 && strchr(name, 'd')) {
		descriptor_set_number(gpu, GPUTOPO_FIELD_OPENCL_PLATFORM, index_in(name, "opencl"));
		descriptor_set_number(gpu, GPUTOPO_FIELD_OPENCL_INDEX,
				      index_in(strchr(name, 'd'), "d"));
	}
	descriptor_set_number(gpu, GPUTOPO_FIELD_ROCM_INDEX, index_in(name, "rsmi"));
	if (index_in(name, "renderD") >= 0 || index_in(name, "card") >= 0)
		descriptor_add_file(gpu, "/dev/dri/%s", name);
}

static const char *device_name(const struct element *child)
{
	return xml_is(child, "object") && xml_has(child, "type", "OSDev") ?
		       xml_attribute(child, "name") :
		       NULL;
}

/* A card with several rsmi devices has that many partitions. */
static int add_gpu_devices(struct hwloc *hwloc, const struct element *object,
			   struct gputopo_pci *pci)
{
	const struct element *child;
	size_t rsmi_devices = 0;
	int r = builder_card(pci) ? 0 : -ENOMEM;

	vector_foreach (child, &object->children)
		rsmi_devices += device_name(child) && index_in(device_name(child), "rsmi") >= 0;
	vector_foreach (child, &object->children) {
		const char *name = r == 0 ? device_name(child) : NULL;
		struct descriptor *gpu = pci->card;

		if (!name)
			continue;
		pci->is_card |= index_in(name, "renderD") >= 0;
		if (rsmi_devices > 1 && index_in(name, "rsmi") >= 0)
			gpu = builder_add_partition(pci);
		if (!gpu)
			return xml_at(child, -EINVAL);
		describe_gpu(child, name, gpu);
		r = add_end(hwloc, child, pci);
	}
	return r;
}

static int take_rdma_device(const struct element *device, struct gputopo_pci *pci)
{
	pci->port.is_rdma = true;
	for (int number = 1; number <= 2 && pci->port.is_up <= 0; number++) {
		int64_t state =
			hwloc_info_number(device, number == 1 ? "Port1State" : "Port2State", 1);

		if (state == PORT_STATE_ACTIVE)
			pci->port.number = number;
		if (state > 0)
			pci->port.is_up = state == PORT_STATE_ACTIVE;
	}
	return text_assign(&pci->interface, device_name(device));
}

/* An RDMA device has the type 3 until format 3, and the bit 32 from then on. */
static int name_nic(const struct element *object, struct gputopo_pci *pci)
{
	const struct element *child;
	const char *name = NULL;

	vector_foreach (child, &object->children) {
		int64_t type;

		if (!device_name(child) || xml_number(child, "osdev_type", 10, INT_MAX, &type) < 0)
			continue;
		if (type == 3 || (type > 0 && type & 32) ||
		    index_in(device_name(child), "cxi") >= 0)
			return take_rdma_device(child, pci);
		if (!name)
			name = device_name(child);
	}
	return name ? text_assign(&pci->interface, name) : 0;
}

/* "0302 [10de:1db8] [10de:131d] a1" */
static int read_type(const struct element *object, struct gputopo_pci *pci)
{
	const char *text = xml_attribute(object, "pci_type");
	int *const numbers[] = { &pci->class_code, &pci->vendor_id, &pci->device_id };

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		char *end = NULL;
		long number = text ? strtol(text, &end, 16) : -1;

		if (end == text || number < 0 || number > 0xffff)
			return xml_bad_attribute(object, "pci_type", "like \"0302 [10de:1db8]\"");
		*numbers[i] = (int)number;
		text = end + strspn(end, " [:");
	}
	return 0;
}

static int add_function(struct hwloc *hwloc, const struct element *object, struct place *place)
{
	const char *gigabytes = xml_attribute(object, "pci_link_speed"),
		   *model = hwloc_info(object, "PCIDevice");
	bool is_nvswitch = xml_has(object, "subtype", "NVSwitch");
	struct gputopo_pci ids = { 0 }, *pci;
	int r = xml_address(object, "pci_busid", &ids.address);

	if (r == 0)
		r = read_type(object, &ids);
	if (r == 0 && place->parent == PCI_ADDRESS_NONE && (ids.address & 0xff) == 0)
		bridges_note_host_bridge(hwloc->topology, ids.vendor_id, ids.device_id);
	/* Disks and the like are left out, and so is any fault of theirs. */
	if (r < 0 || (xml_has(object, "type", "PCIDev") && !pci_may_matter(&ids) && !is_nvswitch))
		return r;
	r = xml_at(object, builder_add_pci(hwloc->topology, ids.address, &pci));
	if (r != 0)
		return r;
	pci->class_code = ids.class_code;
	pci->vendor_id = ids.vendor_id;
	pci->device_id = ids.device_id;
	pci->line = object->line;
	pci->numa_node = place->node;
	pci->parent_address = place->parent;
	if (gigabytes && text_parse_thousandths(gigabytes) > 0)
		pci->link_bytes = text_parse_thousandths(gigabytes) * 1000000;
	place->parent = pci->address;

	r = *place->root ? text_assign(&pci->root, place->root) : 0;
	if (r == 0 && model)
		r = text_assign(&pci->model, model);
	if (r == 0 && is_nvswitch)
		return add_end(hwloc, object, pci);
	if (r < 0 || !pci_may_matter(pci))
		return r;
	return pci_is_nic(pci) ? name_nic(object, pci) : add_gpu_devices(hwloc, object, pci);
}

/* A host bridge has no address, but has bridge_pci="0000:[20-2b]". */
static int enter_root(const struct element *object, struct place *place)
{
	const char *buses = xml_attribute(object, "bridge_pci");
	const char *bracket = buses ? strchr(buses, '[') : NULL;

	if (!bracket)
		return xml_bad_attribute(object, "bridge_pci",
					 "a range of buses such as 0000:[20-2b]");
	snprintf(place->root, sizeof(place->root), "%04x:%02x", (uint32_t)strtoul(buses, NULL, 16),
		 (uint8_t)strtoul(bracket + 1, NULL, 16));
	return 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): the depth of the XML is limited */
static int add_branch(struct hwloc *hwloc, const struct element *object, struct place place)
{
	bool is_root = xml_has(object, "type", "Bridge") && !xml_attribute(object, "pci_busid");
	int r = is_root ? enter_root(object, &place) : add_function(hwloc, object, &place);
	const struct element *child;

	vector_foreach (child, &object->children)
		if (r == 0 &&
		    (xml_has(child, "type", "Bridge") || xml_has(child, "type", "PCIDev")))
			r = add_branch(hwloc, child, place);
	return r;
}

int hwloc_add_io(struct hwloc *hwloc, const struct element *object, int node)
{
	return add_branch(hwloc, object, (struct place){ node, "", PCI_ADDRESS_NONE });
}
