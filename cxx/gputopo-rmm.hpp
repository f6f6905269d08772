// SPDX-License-Identifier: MIT
//
// A stream-ordered memory resource for RMM 26.10, over a CUDA device's pool. Copies of it are
// equal.
#ifndef GPUTOPO_RMM_HPP
#define GPUTOPO_RMM_HPP

#include <cuda/memory_resource>
#include <gputopo-allocators.hpp>
#include <rmm/aligned.hpp>
#include <rmm/error.hpp>

namespace gputopo_cxx
{

class rmm_resource
{
public:
	// The device's default stream is fast. So is that of each of these queues, which it keeps.
	explicit rmm_resource(const device &on, std::vector<queue> fast = {})
	    : own(on), known(std::move(fast))
	{
		known.push_back(queue::wrap_cuda(on, nullptr));
	}

	// RMM may destroy any other stream unseen, so memory for one is not tied to it.
	void *allocate(cuda::stream_ref stream, size_t bytes,
		       size_t alignment = rmm::CUDA_ALLOCATION_ALIGNMENT)
	{
		const queue *user = find(stream);

		return user ? detail::device_allocate<rmm::out_of_memory>(*user, bytes, alignment) :
			      allocate_sync(bytes, alignment);
	}

	void deallocate(cuda::stream_ref stream, void *address, size_t /*bytes*/,
			size_t /*alignment*/ = rmm::CUDA_ALLOCATION_ALIGNMENT) noexcept
	{
		if (const queue *user = find(stream))
			return detail::device_deallocate(*user, address);
		// The pool's own queue follows the stream, and the memory is freed after that.
		cudaEvent_t event = nullptr;
		const bool follows =
			cudaEventCreateWithFlags(&event, cudaEventDisableTiming) == cudaSuccess &&
			cudaEventRecord(event, stream.get()) == cudaSuccess &&
			cudaStreamWaitEvent(frees.cuda_stream(), event) == cudaSuccess;

		if (event)
			cudaEventDestroy(event);
		if (follows || cudaStreamSynchronize(stream.get()) == cudaSuccess)
			detail::device_deallocate(frees, address);
	}

	void *allocate_sync(size_t bytes, size_t alignment = rmm::CUDA_ALLOCATION_ALIGNMENT)
	{
		return detail::device_allocate_now<rmm::out_of_memory>(own, bytes, alignment);
	}

	void deallocate_sync(void *address, size_t bytes,
			     size_t alignment = rmm::CUDA_ALLOCATION_ALIGNMENT) noexcept
	{
		deallocate(cuda::stream_ref(cudaStream_t{}), address, bytes, alignment);
	}

	bool operator==(const rmm_resource &other) const noexcept
	{
		return own.get() == other.own.get();
	}
	bool operator!=(const rmm_resource &other) const noexcept { return !(*this == other); }
	friend void get_property(const rmm_resource &, cuda::mr::device_accessible) noexcept {}

private:
	const queue *find(cuda::stream_ref stream) const noexcept
	{
		for (const queue &each : known) {
			void *handle = nullptr;

			if (gputopo_queue_get_cuda(each.get(), &handle) == 0 &&
			    handle == stream.get())
				return &each;
		}
		return nullptr;
	}

	// The first stays idle, so that an allocation on it never waits for another stream's frees.
	queue own, frees{ own.get_device() };
	std::vector<queue> known;
};

} // namespace gputopo_cxx

#endif
