/* SPDX-License-Identifier: MIT */
/* What OpenCL says of each device of each platform, through the ICD loader. */
#include "backends/describe.h"

#include <inttypes.h>

#include "backends/opencl/driver.h"
#include "lib/base/text.h"
#include "lib/map/topology/builder.h"

/* Of extensions, which not every header has. */
#define UUID_KHR 0x106a
#define PCI_BUS_INFO_KHR 0x410f
#define TOPOLOGY_AMD 0x4037
#define WAVEFRONT_WIDTH_AMD 0x4043
#define WARP_SIZE_NV 0x4003
#define PCI_BUS_NV 0x4008
#define PCI_SLOT_NV 0x4009
#define PCI_DOMAIN_NV 0x400a
#define PREFERRED_WORK_GROUP_SIZE_MULTIPLE 0x1067

/* Whether the answer has exactly this size. */
static bool get(cl_device_id device, cl_device_info name, void *value, size_t size)
{
	size_t got = 0;

	return opencl.clGetDeviceInfo(device, name, size, value, &got) == CL_SUCCESS && got == size;
}

/* The caller frees it. */
static char *get_text(cl_device_id device, cl_device_info name)
{
	size_t size = 0;
	char *text = opencl.clGetDeviceInfo(device, name, 0, NULL, &size) == CL_SUCCESS ?
			     calloc(1, size + 1) :
			     NULL;

	if (text)
		opencl.clGetDeviceInfo(device, name, size, text, NULL);
	return text;
}

/* AMD's own query has no domain, so the first card that is left with that bus takes it. */
static pci_address address_from_amd(const struct gputopo_topology *topology, cl_device_id device)
{
	const struct gputopo_accel *accel;
	unsigned char place[24];
	pci_address address;
	uint32_t type;

	if (!get(device, TOPOLOGY_AMD, place, sizeof(place)))
		return PCI_ADDRESS_NONE;
	memcpy(&type, place, sizeof(type));
	address = pci_address_of(0, place[21], place[22], place[23]);
	vector_foreach (accel, &topology->accels)
		if (type == 1 && accel_is_from(accel, PCI_VENDOR_AMD) &&
		    (accel->pci->address & 0xfff8) == (address & 0xfff8) &&
		    !accel->descriptors[SOURCE_OPENCL].values[GPUTOPO_FIELD_NAME].known)
			return accel->pci->address;
	return PCI_ADDRESS_NONE;
}

static pci_address address_of(const struct gputopo_topology *topology, cl_device_id device)
{
	int64_t bus = opencl_number(device, PCI_BUS_NV), slot = opencl_number(device, PCI_SLOT_NV);
	int64_t domain = opencl_number(device, PCI_DOMAIN_NV);
	uint32_t parts[4];

	if (get(device, PCI_BUS_INFO_KHR, parts, sizeof(parts)))
		return pci_address_of(parts[0], (uint8_t)parts[1], (uint8_t)parts[2],
				      (uint8_t)parts[3]);
	if (bus >= 0 && slot >= 0)
		return pci_address_of_devfn(domain < 0 ? 0 : (uint32_t)domain, (uint8_t)bus,
					    (uint8_t)slot);
	return address_from_amd(topology, device);
}

static void describe_texts(const struct listed_device *device, struct descriptor *gpu)
{
	static const struct {
		enum gputopo_field field;
		cl_device_info name;
	} texts[] = {
		{ GPUTOPO_FIELD_NAME, CL_DEVICE_NAME },
		{ GPUTOPO_FIELD_VENDOR, CL_DEVICE_VENDOR },
		{ GPUTOPO_FIELD_DRIVER_VERSION, CL_DRIVER_VERSION },
	};
	AUTO_FREE char *language = get_text(device->id, CL_DEVICE_OPENCL_C_VERSION);
	AUTO_FREE char *extensions = get_text(device->id, CL_DEVICE_EXTENSIONS);
	AUTO_FREE char *profile = get_text(device->id, CL_DEVICE_PROFILE);
	char platform[256] = "";

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		AUTO_FREE char *text = get_text(device->id, texts[i].name);

		descriptor_set_text(gpu, texts[i].field, text);
	}
	/* "OpenCL C 1.2 PoCL" */
	if (language && text_starts_with(language, "OpenCL C "))
		descriptor_set_text(gpu, GPUTOPO_FIELD_OPENCL_C_VERSION,
				    strsep(&(char *){ language + strlen("OpenCL C ") }, " "));
	if (profile && extensions)
		descriptor_set_number(gpu, GPUTOPO_FIELD_INT64,
				      strcmp(profile, "FULL_PROFILE") == 0 ||
					      strstr(extensions, "cles_khr_int64"));
	for (char *rest = extensions; rest;)
		descriptor_add_word(gpu, GPUTOPO_FIELD_EXTENSIONS, strsep(&rest, " "));
	if (opencl.clGetPlatformInfo(device->platform, CL_PLATFORM_NAME, sizeof(platform), platform,
				     NULL) == CL_SUCCESS)
		descriptor_add_capability(gpu, "opencl.platform", "%s", platform);
}

static void describe_numbers(cl_device_id device, struct descriptor *gpu)
{
	/* Where a field comes several times, the last that is answered stands. */
	static const struct {
		enum gputopo_field field;
		cl_device_info name;
	} numbers[] = {
		{ GPUTOPO_FIELD_MEMORY, CL_DEVICE_GLOBAL_MEM_SIZE },
		{ GPUTOPO_FIELD_LOCAL_MEMORY, CL_DEVICE_LOCAL_MEM_SIZE },
		{ GPUTOPO_FIELD_MAX_ALLOCATION, CL_DEVICE_MAX_MEM_ALLOC_SIZE },
		{ GPUTOPO_FIELD_UNIFIED_MEMORY, CL_DEVICE_HOST_UNIFIED_MEMORY },
		{ GPUTOPO_FIELD_COMPUTE_UNITS, CL_DEVICE_MAX_COMPUTE_UNITS },
		{ GPUTOPO_FIELD_CLOCK_MHZ, CL_DEVICE_MAX_CLOCK_FREQUENCY },
		{ GPUTOPO_FIELD_THREADS_PER_BLOCK, CL_DEVICE_MAX_WORK_GROUP_SIZE },
		{ GPUTOPO_FIELD_WORK_ITEM_DIMENSIONS, CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS },
		{ GPUTOPO_FIELD_WARP_WIDTH, PREFERRED_WORK_GROUP_SIZE_MULTIPLE },
		{ GPUTOPO_FIELD_WARP_WIDTH, WAVEFRONT_WIDTH_AMD },
		{ GPUTOPO_FIELD_WARP_WIDTH, WARP_SIZE_NV },
	};
	int64_t float64 = opencl_number(device, CL_DEVICE_DOUBLE_FP_CONFIG);
	int64_t cache = opencl_number(device, CL_DEVICE_GLOBAL_MEM_CACHE_SIZE);
	size_t sizes[8] = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		descriptor_set_number(gpu, numbers[i].field,
				      opencl_number(device, numbers[i].name));
	descriptor_set_number(gpu, GPUTOPO_FIELD_FLOAT64, float64 < 0 ? UNKNOWN : float64 > 0);
	opencl.clGetDeviceInfo(device, CL_DEVICE_MAX_WORK_ITEM_SIZES, sizeof(sizes), sizes, NULL);
	for (unsigned int i = 0; i < 3 && sizes[i]; i++)
		descriptor_set_number(gpu, GPUTOPO_FIELD_WORK_ITEMS_X + i, (int64_t)sizes[i]);
	/* NVIDIA and AMD give their first level as the global cache, and a CPU its last. */
	if (opencl_number(device, CL_DEVICE_VENDOR_ID) == PCI_VENDOR_INTEL &&
	    opencl_number(device, CL_DEVICE_TYPE) == CL_DEVICE_TYPE_GPU)
		descriptor_set_number(gpu, GPUTOPO_FIELD_L2_CACHE, cache);
	if (opencl_number(device, CL_DEVICE_ERROR_CORRECTION_SUPPORT) > 0)
		descriptor_add_word(gpu, GPUTOPO_FIELD_FEATURES, "ecc");
	if (opencl_number(device, CL_DEVICE_IMAGE_SUPPORT) > 0)
		descriptor_add_word(gpu, GPUTOPO_FIELD_FEATURES, "images");
	descriptor_add_capability(gpu, "opencl.global_memory_bytes", "%" PRId64,
				  opencl_number(device, CL_DEVICE_GLOBAL_MEM_SIZE));
	descriptor_add_capability(gpu, "opencl.global_cache_bytes", "%" PRId64, cache);
	descriptor_add_capability(gpu, "opencl.base_alignment_bits", "%" PRId64,
				  opencl_number(device, CL_DEVICE_MEM_BASE_ADDR_ALIGN));
}

static int describe_device(struct gputopo_topology *topology, const struct listed_device *device,
			   bool may_add)
{
	bool is_cpu = opencl_number(device->id, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU;
	pci_address address = is_cpu ? PCI_ADDRESS_NONE : address_of(topology, device->id);
	char uuid[16], uuid_text[UUID_TEXT_SIZE] = "";
	struct gputopo_accel *accel;
	struct descriptor *gpu;

	if (get(device->id, UUID_KHR, uuid, sizeof(uuid)) &&
	    memcmp(uuid, (char[16]){ 0 }, sizeof(uuid)) != 0)
		uuid_format(uuid, uuid_text);
	accel = is_cpu ? topology_find_accel(topology, PCI_ADDRESS_NONE) :
			 topology_match_accel(topology, SOURCE_OPENCL, address,
					      *uuid_text ? uuid_text : NULL);
	if (accel && accel->descriptors[SOURCE_OPENCL].values[GPUTOPO_FIELD_NAME].known)
		accel = NULL;
	/* A card that a second platform offers too is still one accelerator. */
	if (!accel &&
	    (!may_add || (address != PCI_ADDRESS_NONE && topology_find_accel(topology, address))))
		return 0;
	if (!accel)
		accel = builder_add_loose_accel(topology,
						is_cpu ? GPUTOPO_ACCEL_CPU : GPUTOPO_ACCEL_GPU);
	if (!accel)
		return -ENOMEM;
	gpu = &accel->descriptors[SOURCE_OPENCL];
	descriptor_set_number(gpu, GPUTOPO_FIELD_OPENCL_PLATFORM, (int64_t)device->platform_index);
	descriptor_set_number(gpu, GPUTOPO_FIELD_OPENCL_INDEX, (int64_t)device->index);
	descriptor_set_text(gpu, GPUTOPO_FIELD_UUID, uuid_text);
	describe_texts(device, gpu);
	describe_numbers(device->id, gpu);
	if (is_cpu)
		descriptor_set_number(gpu, GPUTOPO_FIELD_WARP_WIDTH, 1);
	return 0;
}

static int describe_all(struct gputopo_topology *topology, bool may_add)
{
	int r = opencl_start();

	for (size_t i = 0; r == 0 && i < opencl.device_count; i++)
		r = describe_device(topology, &opencl.devices[i], may_add);
	return r;
}

int opencl_describe(struct gputopo_topology *topology)
{
	return describe_all(topology, false);
}

int opencl_describe_and_add(struct gputopo_topology *topology)
{
	return describe_all(topology, true);
}
