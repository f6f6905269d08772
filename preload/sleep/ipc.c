/* SPDX-License-Identifier: MIT */
#include "preload/sleep/ipc.h"

#include <errno.h>
#include <stdalign.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "lib/base/fork.h"
#include "preload/sleep/allocations.h"
#include "preload/sleep/checkpoint.h"
#include "preload/sleep/gate.h"

#define MAGIC 0x316f706f74757067ULL /* "gputopo1" */

struct identity {
	uint64_t name; /* of the socket, which anybody can list */
	uint64_t secret;
};

union ticket {
	CUipcMemHandle handle;
	struct {
		uint64_t magic;
		struct identity exporter;
		uint64_t id, address, size; /* of the block */
		uint64_t offset, mapping_size;
	};
};

_Static_assert(sizeof(union ticket) == sizeof(CUipcMemHandle), "a ticket fits in a handle");

/* A message of one byte that carries a descriptor. */
struct parcel {
	char byte;
	struct iovec vector;
	struct msghdr header;
	alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
};

static struct identity identity;
static int listener = -1;

IN_EACH_CHILD(stop_listening)
{
	close_at(&listener);
	listener = -1;
}

static struct msghdr *parcel_init(struct parcel *parcel)
{
	*parcel = (struct parcel){ .vector = { &parcel->byte, 1 },
				   .header = { .msg_iov = &parcel->vector,
					       .msg_iovlen = 1,
					       .msg_control = parcel->control,
					       .msg_controllen = sizeof(parcel->control) } };
	return &parcel->header;
}

/* The name is abstract, so it ends with the process. */
static struct sockaddr_un address_of(const struct identity *exporter)
{
	struct sockaddr_un address = { AF_UNIX };

	snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1, "gputopo-ipc-%016llx",
		 (unsigned long long)exporter->name);
	return address;
}

/* Returns a descriptor, or -1. The memory stays awake, so this needs no gate. */
static int export_block(const union ticket *ticket)
{
	LOCKED(&memory_lock);
	const struct mapping *mapping = mapping_at(ticket->address);
	const struct block *block = block_at(mapping, ticket->address);
	int file;

	if (ticket->exporter.secret != identity.secret || !block || block->id != ticket->id ||
	    !mapping->backing->stay ||
	    cuda.cuMemExportToShareableHandle(&file, mapping->backing->handle,
					      CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0))
		return -1;
	return file;
}

/* Anyone can connect to an abstract socket, or take the name of one whose process has ended. */
static bool is_trusted(int connection)
{
	struct ucred peer;
	socklen_t size = sizeof(peer);

	return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
	       (peer.uid == geteuid() || peer.uid == 0);
}

static void answer(int client)
{
	const struct timeval patience = { .tv_sec = 5 };
	AUTO_CLOSE int file = -1;
	struct parcel parcel;
	struct cmsghdr *rights = CMSG_FIRSTHDR(parcel_init(&parcel));
	union ticket ticket;

	if (!is_trusted(client) ||
	    setsockopt(client, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) < 0 ||
	    recv(client, &ticket, sizeof(ticket), 0) != sizeof(ticket) ||
	    (file = export_block(&ticket)) < 0)
		return;
	*rights = (struct cmsghdr){ .cmsg_len = CMSG_LEN(sizeof(file)),
				    .cmsg_level = SOL_SOCKET,
				    .cmsg_type = SCM_RIGHTS };
	memcpy(CMSG_DATA(rights), &file, sizeof(file));
	sendmsg(client, &parcel.header, MSG_NOSIGNAL);
}

static void *serve_importers(void *unused)
{
	for (is_inside = true;;) {
		AUTO_CLOSE const int client = accept4(listener, NULL, NULL, SOCK_CLOEXEC);

		if (client >= 0)
			answer(client);
		else if (errno == EBADF || errno == ENOTSOCK)
			return NULL;
		else
			usleep(10000);
	}
}

static bool start_listening(void)
{
	struct sockaddr_un address;
	pthread_t thread;

	if (getrandom(&identity, sizeof(identity), 0) != sizeof(identity))
		return false;
	address = address_of(&identity);
	listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	if (listener >= 0 && bind(listener, (struct sockaddr *)&address, sizeof(address)) == 0 &&
	    listen(listener, SOMAXCONN) == 0 &&
	    process_start_thread(&thread, "gputopo-ipc", serve_importers))
		return pthread_detach(thread) == 0;
	stop_listening();
	return false;
}

CUresult ipc_get_handle(CUipcMemHandle *handle, CUdeviceptr address)
{
	INSIDE();
	LOCKED(&memory_lock);
	const struct mapping *mapping = mapping_at(address);
	const struct block *block = block_at(mapping, address);

	checkpoint_note_sharing();
	if (!block || !handle || !mapping->backing->kind.requestedHandleTypes)
		return NEXT(ipc_get_handle)(handle, address);
	if (listener < 0 && !start_listening())
		return CUDA_ERROR_OPERATING_SYSTEM;
	backing_keep_awake(mapping->backing, STAY_EXPORTED);
	*handle = (union ticket){ .magic = MAGIC,
				  .exporter = identity,
				  .id = block->id,
				  .address = block->address,
				  .size = block->size,
				  .offset = block->address - mapping->address,
				  .mapping_size = mapping->size }
			  .handle;
	return CUDA_SUCCESS;
}

/* Returns the descriptor, or -1. */
static int fetch(const union ticket *ticket)
{
	const struct sockaddr_un address = address_of(&ticket->exporter);
	AUTO_CLOSE const int server = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	struct parcel parcel;
	struct msghdr *header = parcel_init(&parcel);
	int file;

	if (TEMP_FAILURE_RETRY(
		    connect(server, (const struct sockaddr *)&address, sizeof(address))) ||
	    (geteuid() != 0 && !is_trusted(server)) ||
	    TEMP_FAILURE_RETRY(send(server, ticket, sizeof(*ticket), MSG_NOSIGNAL)) < 0 ||
	    TEMP_FAILURE_RETRY(recvmsg(server, header, MSG_CMSG_CLOEXEC)) <= 0 ||
	    !CMSG_FIRSTHDR(header))
		return -1;
	memcpy(&file, CMSG_DATA(CMSG_FIRSTHDR(header)), sizeof(file));
	return file;
}

static CUresult import(const union ticket *ticket, int file, struct mapping **mapping)
{
	struct backing *backing = backing_new(NULL, ticket->mapping_size);
	CUresult result;

	if (!backing)
		return CUDA_ERROR_OUT_OF_MEMORY;
	result = cuda.cuMemImportFromShareableHandle(&backing->handle, (void *)(uintptr_t)file,
						     CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
	backing->has_handle = result == CUDA_SUCCESS;
	if (result == CUDA_SUCCESS)
		result = allocation_map(backing, mapping);
	backing_put(backing);
	if (result != CUDA_SUCCESS)
		return result;
	if (!block_add(*mapping, &(*mapping)->blocks, (*mapping)->address + ticket->offset,
		       ticket->size)) {
		allocation_unmap(*mapping);
		return CUDA_ERROR_OUT_OF_MEMORY;
	}
	(*mapping)->exporter = ticket->exporter.name + ticket->id;
	return CUDA_SUCCESS;
}

/* A context that opens a handle again gets the same address. */
static CUresult open_ticket(const union ticket *ticket, int file, CUdeviceptr *address)
{
	struct mapping *mapping;
	CUcontext context;
	LOCKED(&memory_lock);

	if (listener >= 0 && ticket->exporter.name == identity.name)
		return CUDA_ERROR_INVALID_CONTEXT;
	TRY(driver->cuCtxGetCurrent(&context));
	mappings_foreach (mapping)
		if (mapping->opens && mapping->context == context &&
		    mapping->exporter == ticket->exporter.name + ticket->id)
			break;
	if (!mapping)
		TRY(import(ticket, file, &mapping));
	mapping->opens++;
	*address = mapping->address + ticket->offset;
	return CUDA_SUCCESS;
}

CUresult ipc_open_handle(CUdeviceptr *address, CUipcMemHandle handle, unsigned int flags)
{
	const union ticket ticket = { handle };
	AUTO_CLOSE int file = -1;
	INSIDE();

	checkpoint_note_sharing();
	if (ticket.magic != MAGIC)
		return NEXT(ipc_open_handle)(address, handle, flags);
	if (!address || flags > CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS)
		return CUDA_ERROR_INVALID_VALUE;
	file = fetch(&ticket);
	return file < 0 ? CUDA_ERROR_INVALID_HANDLE : open_ticket(&ticket, file, address);
}

static bool is_opened(CUdeviceptr address)
{
	LOCKED(&memory_lock);
	const struct mapping *mapping = mapping_at(address);

	return mapping && mapping->opens;
}

CUresult ipc_close_handle(CUdeviceptr address)
{
	struct mapping *mapping;

	if (!is_opened(address))
		return NEXT(ipc_close_handle)(address);
	INSIDE();

	TRY(allocations_wait());
	LOCKED(&memory_lock);

	mapping = mapping_at(address);
	if (mapping && mapping->opens && --mapping->opens == 0)
		allocation_unmap(mapping);
	return CUDA_SUCCESS;
}

CUresult ipc_get_event(CUipcEventHandle *handle, CUevent event)
{
	checkpoint_note_sharing();
	return NEXT(ipc_get_event)(handle, event);
}

CUresult ipc_open_event(CUevent *event, CUipcEventHandle handle)
{
	checkpoint_note_sharing();
	return NEXT(ipc_open_event)(event, handle);
}

CUresult ipc_export_pool(void *shareable, CUmemoryPool pool, CUmemAllocationHandleType type,
			 unsigned long long flags)
{
	checkpoint_note_sharing();
	return NEXT(ipc_export_pool)(shareable, pool, type, flags);
}

CUresult ipc_import_pool(CUmemoryPool *pool, void *shareable, CUmemAllocationHandleType type,
			 unsigned long long flags)
{
	checkpoint_note_sharing();
	return NEXT(ipc_import_pool)(pool, shareable, type, flags);
}
