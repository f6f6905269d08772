/* SPDX-License-Identifier: MIT */
/* What CUDA says of each device. It makes no context. */
#include "backends/describe.h"

#include "backends/backend.h"
#include "backends/cuda/driver.h"

/* Older drivers lack the newer attributes. */
static int64_t attribute(CUdevice device, CUdevice_attribute name)
{
	int value;

	return cuda.cuDeviceGetAttribute(&value, name, device) == CUDA_SUCCESS ? value : UNKNOWN;
}

/* The newest that the driver can compile. CUDA 12.6 brought no new one. */
static void describe_ptx(struct descriptor *gpu)
{
	int version, major, minor;

	if (cuda.cuDriverGetVersion(&version) != CUDA_SUCCESS)
		return;
	major = version / 1000;
	minor = version % 1000 / 10;
	descriptor_format(gpu, GPUTOPO_FIELD_PTX_VERSION, "%d.%d", major - 4,
			  minor - (major == 12 && minor >= 6));
	descriptor_add_capability(gpu, "cuda.version", "%d.%d", major, minor);
}

static void describe_limits(CUdevice device, struct descriptor *gpu)
{
	static const struct {
		enum gputopo_field field;
		CUdevice_attribute name;
	} numbers[] = {
		{ GPUTOPO_FIELD_LOCAL_MEMORY, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK },
		{ GPUTOPO_FIELD_L2_CACHE, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE },
		{ GPUTOPO_FIELD_UNIFIED_MEMORY, CU_DEVICE_ATTRIBUTE_INTEGRATED },
		{ GPUTOPO_FIELD_COMPUTE_UNITS, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT },
		{ GPUTOPO_FIELD_THREADS_PER_BLOCK, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK },
		{ GPUTOPO_FIELD_WORK_ITEMS_X, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X },
		{ GPUTOPO_FIELD_WORK_ITEMS_Y, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y },
		{ GPUTOPO_FIELD_WORK_ITEMS_Z, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z },
		{ GPUTOPO_FIELD_WARP_WIDTH, CU_DEVICE_ATTRIBUTE_WARP_SIZE },
	};
	int64_t kilohertz = attribute(device, CU_DEVICE_ATTRIBUTE_CLOCK_RATE);
	int64_t major = attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
	size_t memory;

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		descriptor_set_number(gpu, numbers[i].field, attribute(device, numbers[i].name));
	if (kilohertz > 0)
		descriptor_set_number(gpu, GPUTOPO_FIELD_CLOCK_MHZ, kilohertz / 1000);
	if (major > 0)
		descriptor_set_compute_capability(
			gpu, (int)major,
			(int)attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR));
	if (cuda.cuDeviceTotalMem(&memory, device) == CUDA_SUCCESS)
		descriptor_set_number(gpu, GPUTOPO_FIELD_MEMORY, (int64_t)memory);
	/* True of every device that CUDA 11 drives. */
	descriptor_set_number(gpu, GPUTOPO_FIELD_WORK_ITEM_DIMENSIONS, 3);
	descriptor_set_number(gpu, GPUTOPO_FIELD_FLOAT64, true);
	descriptor_set_number(gpu, GPUTOPO_FIELD_INT64, true);
}

struct named_attribute {
	const char *word;
	CUdevice_attribute name;
};

static void describe_extras(CUdevice device, struct descriptor *gpu)
{
	static const struct named_attribute features[] = {
		{ "ecc", CU_DEVICE_ATTRIBUTE_ECC_ENABLED },
		{ "concurrent-kernels", CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS },
		{ "cooperative-launch", CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH },
		{ "mapped-host-memory", CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY },
		{ "managed-memory", CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY },
		{ "pageable-memory-access", CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS },
		{ "virtual-memory", CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED },
		{ "gpudirect-rdma", CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED },
	}, capabilities[] = {
		{ "cuda.async_engines", CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT },
		{ "cuda.registers_per_block", CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK },
		{ "cuda.threads_per_unit", CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR },
		{ "cuda.shared_memory_opt_in_bytes", CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN },
		{ "cuda.persisting_l2_bytes", CU_DEVICE_ATTRIBUTE_MAX_PERSISTING_L2_CACHE_SIZE },
		{ "cuda.memory_bus_bits", CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH },
	};

	for (size_t i = 0; i < ARRAY_SIZE(features); i++)
		if (attribute(device, features[i].name) > 0)
			descriptor_add_word(gpu, GPUTOPO_FIELD_FEATURES, features[i].word);
	for (size_t i = 0; i < ARRAY_SIZE(capabilities); i++)
		if (attribute(device, capabilities[i].name) >= 0)
			descriptor_add_capability(gpu, capabilities[i].word, "%d",
						  (int)attribute(device, capabilities[i].name));
}

static int describe_at(struct gputopo_topology *topology, int index)
{
	char name[256], uuid_text[UUID_TEXT_SIZE];
	struct gputopo_accel *accel;
	struct descriptor *gpu;
	pci_address address;
	CUdevice device;
	CUuuid uuid;
	int r = cuda_backend.locate(index, &address);

	if (r == 0)
		r = CUDA(cuDeviceGet, &device, index);
	if (r == 0)
		r = CUDA(cuDeviceGetName, name, sizeof(name), device);
	if (r == 0)
		r = CUDA(cuDeviceGetUuid, &uuid, device);
	if (r != 0)
		return r;
	uuid_format(uuid.bytes, uuid_text);
	accel = topology_match_accel(topology, SOURCE_CUDA, address, uuid_text);
	if (!accel)
		return 0;
	gpu = &accel->descriptors[SOURCE_CUDA];
	descriptor_set_text(gpu, GPUTOPO_FIELD_NAME, name);
	descriptor_format(gpu, GPUTOPO_FIELD_UUID, "%s-%s", accel->partition < 0 ? "GPU" : "MIG",
			  uuid_text);
	descriptor_set_number(gpu, GPUTOPO_FIELD_CUDA_INDEX, index);
	describe_ptx(gpu);
	describe_limits(device, gpu);
	describe_extras(device, gpu);
	return 0;
}

int cuda_describe(struct gputopo_topology *topology)
{
	int count = 0, r = cuda_backend.count(&count);

	for (int index = 0; index < count && r == 0; index++)
		r = describe_at(topology, index);
	return r;
}
