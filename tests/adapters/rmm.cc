// SPDX-License-Identifier: MIT
// RMM's containers come from the pool, on streams that the resource knows and on others.
#include <gputopo-rmm.hpp>
#include <rmm/cuda_stream.hpp>
#include <rmm/device_buffer.hpp>
#include <rmm/mr/per_device_resource.hpp>

#include "expect.hpp"

namespace gt = gputopo_cxx;

static_assert(cuda::mr::resource_with<gt::rmm_resource, cuda::mr::device_accessible>);

static void use(const gt::device &device, cudaStream_t stream)
{
	const std::vector<char> sent(1 << 20, 7);
	std::vector<char> received(sent.size());
	{
		const rmm::device_buffer buffer(sent.data(), sent.size(), cuda::stream_ref(stream));

		EXPECT(allocated(device, GPUTOPO_KIND_DEVICE) == sent.size());
		cudaMemcpyAsync(received.data(), buffer.data(), sent.size(), cudaMemcpyDefault,
				stream);
	}
	EXPECT(cudaStreamSynchronize(stream) == cudaSuccess && received == sent);
	EXPECT(allocated(device, GPUTOPO_KIND_DEVICE) == 0);
}

int main()
{
	const gt::context context;
	const gt::device device(context, "cuda", 0);
	const gt::queue queue(device);
	gt::rmm_resource resource(device, { queue });

	rmm::mr::set_current_device_resource(resource);
	use(device, nullptr);
	use(device, queue.cuda_stream());
	for (int i = 0; i < 3; i++)
		use(device, rmm::cuda_stream().value());
	rmm::mr::reset_current_device_resource();
	try {
		resource.allocate_sync(size_t{ 1 } << 55);
		EXPECT(false);
	} catch (const rmm::out_of_memory &refusal) {
		std::printf("RMM works on %s: %s\n", device.id().c_str(), refusal.what());
	}
}
