/* SPDX-License-Identifier: MIT */
/*
 * Hooks for IPC of blocks. The driver shares mapped memory only as a file descriptor, so our handle
 * names a Unix socket, at which a thread of the exporter's hands that to whoever has the handle.
 */
#pragma once

#include "preload/driver.h"

__typeof__(cuIpcGetMemHandle) ipc_get_handle;
__typeof__(cuIpcOpenMemHandle) ipc_open_handle;
__typeof__(cuIpcCloseMemHandle) ipc_close_handle;

/* These only note that something is shared. */
__typeof__(cuIpcGetEventHandle) ipc_get_event;
__typeof__(cuIpcOpenEventHandle) ipc_open_event;
__typeof__(cuMemPoolExportToShareableHandle) ipc_export_pool;
__typeof__(cuMemPoolImportFromShareableHandle) ipc_import_pool;
