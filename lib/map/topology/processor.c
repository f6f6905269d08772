/* SPDX-License-Identifier: MIT */
#include "lib/map/topology/processor.h"

#include <inttypes.h>

#define ZEN_FAMILY 0x17

void processor_note(struct gputopo_topology *topology, const char *vendor, int64_t family,
		    int64_t model)
{
	struct descriptor *cpu = &topology->cpu;

	descriptor_set_text(cpu, GPUTOPO_FIELD_VENDOR, vendor);
	/* A file says it again for each socket. */
	if (family >= 0 && model >= 0 && !cpu->capabilities.count) {
		descriptor_add_capability(cpu, CPU_FAMILY_KEY, "%" PRId64, family);
		descriptor_add_capability(cpu, CPU_MODEL_KEY, "%" PRId64, model);
	}
	/* Linux allows peer traffic across any of Zen's host bridges. */
	if (vendor && strcmp(vendor, "AuthenticAMD") == 0 && family >= ZEN_FAMILY)
		topology->host_peers = HOST_PEERS_ANYWHERE;
}
