#include <gputopo.hpp>
#include <iostream>

namespace topo = gputopo_cxx;

int main()
{
	topo::context context;
	topo::device gpu = topo::device::bind_rank(context);
	topo::queue queue(gpu);
	topo::pinned_resource pinned(queue);
	std::pmr::vector<double> row(1000, 42.0, &pinned);
	topo::region<double, 2> matrix(context, { { 1000, 1000 }, { 250, 250 } }); // extent, tile

	matrix.write(queue, { { 0, 0 }, { 1, 1000 } }, row.data()); // start, count
	for (size_t i = 0; i < 1000; i += 250) {
		auto tile = matrix.acquire_write(queue, { { i, i }, { 250, 250 } });
		// Launch on queue.cuda_stream() here, with tile.data() and tile.stride(0).
	}

	topo::checkpoint saving = matrix.checkpoint("matrix.bin");
	auto view = matrix.acquire_read(matrix.all()); // with no queue, on the host

	std::cout << "the corner is " << view(0, 999) << '\n';
	saving.wait();
}
