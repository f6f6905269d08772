/* SPDX-License-Identifier: MIT */
/* Peer access, and copies between and inside GPUs. */
#include "tests/fake-cuda/fake.h"

#define PEERS_MAX 8

static _Atomic(enum fake_link) links[FAKE_GPUS_MAX][FAKE_GPUS_MAX];
static atomic_bool enabled[FAKE_GPUS_MAX][FAKE_GPUS_MAX];
static atomic_size_t bytes[FAKE_GPUS_MAX][FAKE_GPUS_MAX];

void fake_cuda_set_link(int from, int to, enum fake_link link)
{
	links[from][to] = link;
}

int fake_cuda_has_peer(int from, int to)
{
	return enabled[from][to];
}

size_t fake_cuda_peer_bytes(int from, int to)
{
	return bytes[from][to];
}

void fake_forget_peers(CUcontext context)
{
	for (int other = 0; other < FAKE_GPUS_MAX; other++)
		enabled[context->index][other] = enabled[other][context->index] = false;
}

CUresult cuDeviceCanAccessPeer(int *can, CUdevice device, CUdevice peer)
{
	ENTER(0);
	*can = device != peer && links[device][peer] != FAKE_LINK_NONE;
	return CUDA_SUCCESS;
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned int flags)
{
	int own, peers = 0;

	ENTER(NEEDS_CONTEXT);
	own = fake_current()->index;
	REQUIRE(!enabled[own][peer->index], PEER_ACCESS_ALREADY_ENABLED);
	REQUIRE(links[own][peer->index] != FAKE_LINK_NONE, PEER_ACCESS_UNSUPPORTED);
	for (int other = 0; other < FAKE_GPUS_MAX; other++)
		peers += enabled[own][other];
	REQUIRE(peers < PEERS_MAX, TOO_MANY_PEERS);
	enabled[own][peer->index] = true;
	return CUDA_SUCCESS;
}

CUresult cuCtxDisablePeerAccess(CUcontext peer)
{
	ENTER(NEEDS_CONTEXT | CLEANS_UP);
	REQUIRE(atomic_exchange(&enabled[fake_current()->index][peer->index], false),
		PEER_ACCESS_NOT_ENABLED);
	return CUDA_SUCCESS;
}

struct peer_copy {
	void *to;
	const void *from;
	size_t size;
	bool delivers_zeros;
};

static void run_peer_copy(void *data)
{
	const struct peer_copy *copy = data;

	if (copy->delivers_zeros)
		memset(copy->to, 0, copy->size);
	else
		memcpy(copy->to, copy->from, copy->size);
}

/* Without access the real one stages in silence, which the library must never leave to it. */
static CUresult start(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
		      CUcontext from_context, size_t size, CUstream stream)
{
	const int source = from_context->index, target = to_context->index;
	const struct peer_copy copy = { fake_reach_in(to_context, to, size),
					fake_reach_in(from_context, from, size), size,
					links[source][target] == FAKE_LINK_ZEROS };

	REQUIRE(copy.to && copy.from, INVALID_VALUE);
	if (source != target && !getenv("FAKE_CUDA_STAGES") &&
	    !(enabled[source][target] && fake_is_shared(to, from_context)))
		abort();
	bytes[source][target] += size;
	return fake_enqueue(stream, run_peer_copy, &copy, sizeof(copy));
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
			   CUcontext from_context, size_t size, CUstream stream)
{
	ENTER(NEEDS_CONTEXT);
	return start(to, to_context, from, from_context, size, stream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream)
{
	ENTER(NEEDS_CONTEXT);
	return start(to, fake_current(), from, fake_current(), size, stream);
}
