/* SPDX-License-Identifier: MIT */
#include <fcntl.h>

#include "sysfs-probe/probe.h"
#include "sysfs-probe/sysfs.h"

static enum huge_pages read_huge_pages(int root)
{
	char buffer[64];
	const char *text = sysfs_text(root, buffer, sizeof(buffer),
				      "sys/kernel/mm/transparent_hugepage/enabled");

	if (text && strstr(text, "[never]"))
		return HUGE_PAGES_NEVER;
	if (text && strstr(text, "[madvise]"))
		return HUGE_PAGES_MADVISE;
	return text && strstr(text, "[always]") ? HUGE_PAGES_ALWAYS : HUGE_PAGES_UNKNOWN;
}

static enum peer_memory read_peer_memory(int root)
{
	static const char *const modules[] = {
		"sys/module/nvidia_peermem", "sys/module/nv_peer_mem", "sys/module/efa_nv_peermem",
		"sys/kernel/mm/memory_peers/nv_mem", "sys/kernel/mm/memory_peers/nv_mem_nc"
	};
	char buffer[256];
	const char *version =
		sysfs_text(root, buffer, sizeof(buffer), "proc/driver/nvidia/version");

	for (size_t i = 0; i < ARRAY_SIZE(modules); i++)
		if (faccessat(root, modules[i], F_OK, 0) == 0)
			return PEER_MEMORY_MODULE;
	/* Only NVIDIA's open modules export dma-bufs. */
	if (version && strstr(version, "Open Kernel Module"))
		return PEER_MEMORY_DMA_BUF;
	return faccessat(root, "sys/module", F_OK, 0) == 0 ? PEER_MEMORY_NONE : PEER_MEMORY_UNKNOWN;
}

void probe_kernel(int root, struct gputopo_topology *topology)
{
	topology->huge_pages = read_huge_pages(root);
	topology->peer_memory = read_peer_memory(root);
}
