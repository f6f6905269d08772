/* SPDX-License-Identifier: MIT */
#include "preload/sleep/routes.h"

#include "preload/linker.h"
#include "preload/sleep/allocations.h"
#include "preload/sleep/attributes.h"
#include "preload/sleep/contexts.h"
#include "preload/sleep/control.h"
#include "preload/sleep/copies.h"
#include "preload/sleep/gate.h"
#include "preload/sleep/handles.h"
#include "preload/sleep/ipc.h"

/* By the names of their exports, each of which has one signature for good. */
#define HOOKS(X)                                                           \
	X("cuCtxCreate_v2", context_create)                                \
	X("cuCtxCreate_v3", context_create)                                \
	X("cuCtxCreate_v4", context_create)                                \
	X("cuCtxDestroy", context_destroy)                                 \
	X("cuCtxDestroy_v2", context_destroy)                              \
	X("cuCtxDisablePeerAccess", allocation_disable_peer)               \
	X("cuCtxEnablePeerAccess", allocation_enable_peer)                 \
	X("cuDevicePrimaryCtxRelease", context_end_primary)                \
	X("cuDevicePrimaryCtxRelease_v2", context_end_primary)             \
	X("cuDevicePrimaryCtxReset", context_end_primary)                  \
	X("cuDevicePrimaryCtxReset_v2", context_end_primary)               \
	X("cuInit", start)                                                 \
	X("cuIpcCloseMemHandle", ipc_close_handle)                         \
	X("cuIpcGetEventHandle", ipc_get_event)                            \
	X("cuIpcGetMemHandle", ipc_get_handle)                             \
	X("cuIpcOpenEventHandle", ipc_open_event)                          \
	X("cuIpcOpenMemHandle", ipc_open_handle)                           \
	X("cuIpcOpenMemHandle_v2", ipc_open_handle)                        \
	X("cuMemAllocManaged", allocation_new_managed)                     \
	X("cuMemAllocPitch_v2", allocation_new_pitched)                    \
	X("cuMemAlloc_v2", allocation_new)                                 \
	X("cuMemCreate", handle_create)                                    \
	X("cuMemExportToShareableHandle", handle_export)                   \
	X("cuMemFreeAsync", allocation_free_async)                         \
	X("cuMemFreeAsync_ptsz", allocation_free_async_per_thread)         \
	X("cuMemFree_v2", allocation_free)                                 \
	X("cuMemGetAddressRange_v2", attribute_get_range)                  \
	X("cuMemGetAllocationPropertiesFromHandle", handle_get_properties) \
	X("cuMemGetHandleForAddressRange", handle_for_range)               \
	X("cuMemImportFromShareableHandle", handle_import)                 \
	X("cuMemMap", handle_map)                                          \
	X("cuMemMapArrayAsync", handle_map_array)                          \
	X("cuMemMapArrayAsync_ptsz", handle_map_array)                     \
	X("cuMemPoolCreate", context_create_pool)                          \
	X("cuMemPoolDestroy", context_destroy_pool)                        \
	X("cuMemPoolExportToShareableHandle", ipc_export_pool)             \
	X("cuMemPoolImportFromShareableHandle", ipc_import_pool)           \
	X("cuMemRelease", handle_release)                                  \
	X("cuMemRetainAllocationHandle", handle_retain)                    \
	X("cuMemSetAccess", handle_set_access)                             \
	X("cuMemUnmap", handle_unmap)                                      \
	X("cuMemcpy", copy_now)                                            \
	X("cuMemcpyAsync", copy_in_order)                                  \
	X("cuMemcpyAsync_ptsz", copy_in_order_per_thread)                  \
	X("cuMemcpyDtoDAsync_v2", copy_in_order)                           \
	X("cuMemcpyDtoDAsync_v2_ptsz", copy_in_order_per_thread)           \
	X("cuMemcpyDtoD_v2", copy_now)                                     \
	X("cuMemcpyDtoD_v2_ptds", copy_now_per_thread)                     \
	X("cuMemcpy_ptds", copy_now_per_thread)                            \
	X("cuMulticastBindAddr", handle_bind_address)                      \
	X("cuMulticastBindAddr_v2", handle_bind_address_on)                \
	X("cuMulticastBindMem", handle_bind)                               \
	X("cuMulticastBindMem_v2", handle_bind_on)                         \
	X("cuPointerGetAttribute", attribute_get)                          \
	X("cuPointerGetAttributes", attribute_get_many)                    \
	X("cuPointerSetAttribute", attribute_set)

/* It has a hook only so that the control thread is started. */
static CUresult start(unsigned int flags)
{
	return NEXT(start)(flags);
}

static bool has_any(const char *name, const char *const *words)
{
	while (*words && !strstr(name, *words))
		words++;
	return *words;
}

static enum at_exit at_exit_of(const char *name)
{
	static const char *const cleans_up[] = { "Destroy",    "Free",	   "Unload",
						 "Unregister", "Release",  "Unmap",
						 "Close",      "CtxReset", NULL };
	static const char *const asks[] = { "cuCtxGet",	   "Current",	  "cuDeviceGet",
					    "GetState",	   "cuGetError",  "cuGetProcAddress",
					    "cuDriverGet", "Synchronize", "Query",
					    "IsCapturing", "CaptureMode", NULL };

	if (has_any(name, cleans_up))
		return AT_EXIT_SKIPPED;
	return has_any(name, asks) ? AT_EXIT_ANSWERED : AT_EXIT_WAKES;
}

/* Whether the two are versions of one call. */
static bool are_related(const char *export, const char *name)
{
	const size_t length = strcspn(export, "_");

	return strcspn(name, "_") == length && strncmp(export, name, length) == 0;
}

/*
 * The runtime asks these several times for each launch, and their answers do not change in a sleep.
 */
static bool needs_no_gate(const char *name)
{
	return are_related("cuCtxGetCurrent", name) || are_related("cuCtxGetDevice", name) ||
	       are_related("cuCtxGetId", name) || are_related("cuDevicePrimaryCtxGetState", name);
}

void *route_through_gate(const char *name, const void *found, void *function, bool is_unknown)
{
#define HOOK_ENTRY(export, hook) { export, (void (*)(void))hook },
	static const struct {
		const char *export;
		void (*hook)(void);
	} hooks[] = { HOOKS(HOOK_ENTRY) };
	struct route route = { (void (*)(void))(uintptr_t)function, NULL, control_start,
			       at_exit_of(name), is_unknown };

	for (size_t i = 0; i < ARRAY_SIZE(hooks) && !route.hook; i++) {
		if (!are_related(hooks[i].export, name))
			continue;
		route.is_unknown = linker_find_in(driver->library, hooks[i].export) != found;
		route.hook = route.is_unknown ? NULL : hooks[i].hook;
	}
	return needs_no_gate(name) ? function : gate_add(name, &route);
}
