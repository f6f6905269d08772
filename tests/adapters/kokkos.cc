// SPDX-License-Identifier: MIT
// A Kokkos view comes from the pool, and goes back with its last owner.
#include <gputopo-kokkos.hpp>

#include "expect.hpp"

namespace gt = gputopo_cxx;

int main()
{
	const Kokkos::ScopeGuard kokkos;
	const gt::context context;
	const gt::device device(context);
	double sum = 0;

	{
		const gt::kokkos_view<Kokkos::View<double **, Kokkos::HostSpace>> grid(
			gt::queue(device), 100, 50);
		const auto cells = grid.view();

		EXPECT(allocated(device, GPUTOPO_KIND_PINNED) == 40000 && cells.extent(1) == 50);
		Kokkos::deep_copy(cells, 2);
		Kokkos::parallel_reduce(
			100, KOKKOS_LAMBDA(int i, double &part) { part += cells(i, 49); }, sum);
	}
	EXPECT(sum == 200 && allocated(device, GPUTOPO_KIND_PINNED) == 0);
	std::printf("Kokkos works on %s\n", device.id().c_str());
}
