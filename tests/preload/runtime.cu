/* SPDX-License-Identifier: MIT */
/* A program of CUDA's runtime, whose output must not depend on the preloaded library. */
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

#define SHOW(call) printf("%s: %d\n", #call, (int)(call))

static const size_t side = 2048, count = side * side, row = side * sizeof(unsigned int);

/* Slow, so that a copy which did not wait for it would show. */
__global__ void stir(unsigned int *words)
{
	const size_t i = blockIdx.x * blockDim.x + threadIdx.x;

	for (int round = 0; round < 2000; round++)
		words[i] = words[i] * words[i] + 1664525 * words[i] + (unsigned int)i;
}

__global__ void fault(unsigned int *nowhere)
{
	*nowhere = 1;
}

static void show(const unsigned int *words)
{
	size_t sum = 0;

	for (size_t i = 0; i < count; i++)
		sum += words[i] * (2 * i + 1);
	printf("%zx\n", sum);
}

static void copy_each_way(std::vector<unsigned int> &host, unsigned int *device)
{
	cudaMemcpy3DParms volume = {};

	SHOW(cudaMemcpy(device, host.data(), side * row, cudaMemcpyHostToDevice));
	stir<<<count / 256, 256>>>(device);
	SHOW(cudaMemcpyAsync(host.data(), device, side * row, cudaMemcpyDefault));
	show(host.data());
	SHOW(cudaMemcpy2D(device + 7, row, host.data(), row, row / 2, side, cudaMemcpyDefault));
	stir<<<count / 256, 256>>>(device);
	volume.srcPtr = make_cudaPitchedPtr(device, row, row, 64);
	volume.dstPtr = make_cudaPitchedPtr(host.data(), row, row, 64);
	volume.srcPos = make_cudaPos(12, 3, 1);
	volume.extent = make_cudaExtent(row / 2, 60, side / 64 - 1);
	volume.kind = cudaMemcpyDeviceToHost;
	SHOW(cudaMemcpy3D(&volume));
	show(host.data());
	SHOW(cudaMemcpy(device + 1, host.data(), side * row, cudaMemcpyHostToDevice));
	SHOW(cudaGetLastError());
}

static void use_pinned(const unsigned int *device)
{
	unsigned int *pinned = nullptr, flags = 0;

	SHOW(cudaMallocHost(&pinned, side * row));
	if (!pinned)
		exit(1);
	SHOW(cudaMemcpy(pinned, device, side * row, cudaMemcpyDeviceToHost));
	stir<<<1, 32>>>(pinned);
	SHOW(cudaDeviceSynchronize());
	show(pinned);
	SHOW(cudaHostGetFlags(&flags, pinned));
	SHOW(flags);
	SHOW(cudaHostUnregister(pinned));
	SHOW(cudaFreeHost(pinned));
}

int main()
{
	std::vector<unsigned int> host(count, 3);
	unsigned int *device, *left_pinned;

	setvbuf(stdout, nullptr, _IONBF, 0);
	for (int life = 0; life < 2; life++) {
		if (life)
			SHOW(cudaDeviceReset());
		SHOW(cudaMalloc(&device, side * row));
		SHOW(cudaMallocHost(&left_pinned, side * row));
		copy_each_way(host, device);
		use_pinned(device);
	}
	/* From a fault on, every call returns its error. */
	fault<<<1, 1>>>(nullptr);
	SHOW(cudaMemcpy(host.data(), device, side * row, cudaMemcpyDeviceToHost));
	SHOW(cudaMemcpy(device, host.data(), side * row, cudaMemcpyHostToDevice));
	SHOW(cudaFreeHost(left_pinned));
	SHOW(cudaDeviceReset());
	std::thread([] { exit(0); }).join();
	return 1;
}
