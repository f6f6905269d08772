/* SPDX-License-Identifier: MIT */
/*
 * Hooks for the virtual memory calls that the program makes itself, as PyTorch's expandable
 * segments and NCCL do. The driver's handles do not outlast a sleep, so the program is given ours.
 */
#pragma once

#include "preload/driver.h"

__typeof__(cuMemCreate) handle_create;
__typeof__(cuMemRelease) handle_release;
__typeof__(cuMemRetainAllocationHandle) handle_retain;
__typeof__(cuMemGetAllocationPropertiesFromHandle) handle_get_properties;
__typeof__(cuMemExportToShareableHandle) handle_export;
__typeof__(cuMemImportFromShareableHandle) handle_import;
__typeof__(cuMemMap) handle_map;
__typeof__(cuMemUnmap) handle_unmap;
__typeof__(cuMemSetAccess) handle_set_access;
__typeof__(cuMemMapArrayAsync) handle_map_array;

/* These are newer than the oldest header. */
CUresult handle_bind(CUmemGenericAllocationHandle group, size_t group_offset,
		     CUmemGenericAllocationHandle handle, size_t offset, size_t size,
		     unsigned long long flags);
CUresult handle_bind_on(CUmemGenericAllocationHandle group, CUdevice device, size_t group_offset,
			CUmemGenericAllocationHandle handle, size_t offset, size_t size,
			unsigned long long flags);
CUresult handle_bind_address(CUmemGenericAllocationHandle group, size_t group_offset,
			     CUdeviceptr address, size_t size, unsigned long long flags);
CUresult handle_bind_address_on(CUmemGenericAllocationHandle group, CUdevice device,
				size_t group_offset, CUdeviceptr address, size_t size,
				unsigned long long flags);
CUresult handle_for_range(void *handle, CUdeviceptr address, size_t size, int type,
			  unsigned long long flags);
