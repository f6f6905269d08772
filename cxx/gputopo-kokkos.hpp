// SPDX-License-Identifier: MIT
//
// A Kokkos view over memory from a device's pools: pinned memory if the host can reach the view's
// memory space, and otherwise the device's own. The memory is not initialised. It is in the queue's
// order, as a buffer is, so give the queue of the stream that Kokkos runs on.
#ifndef GPUTOPO_KOKKOS_HPP
#define GPUTOPO_KOKKOS_HPP

#include <Kokkos_Core.hpp>
#include <gputopo-allocators.hpp>

namespace gputopo_cxx
{

// It owns the memory. Kernels capture view(), which is valid while it or a copy of it lives.
template <class View> class kokkos_view
{
public:
	template <class... Extents>
	explicit kokkos_view(const queue &on, Extents... extents)
	    : memory(allocate(on, View::required_allocation_size(static_cast<size_t>(extents)...))),
	      unmanaged(static_cast<typename View::pointer_type>(memory.get()),
			static_cast<size_t>(extents)...)
	{
	}

	const View &view() const noexcept { return unmanaged; }

private:
	static std::shared_ptr<void> allocate(const queue &on, size_t bytes)
	{
		void *address = nullptr;

		if (!Kokkos::SpaceAccessibility<Kokkos::HostSpace,
						typename View::memory_space>::accessible)
			return { detail::device_allocate<detail::out_of_memory>(
					 on, bytes, alignof(typename View::value_type)),
				 [on](void *freed) { detail::device_deallocate(on, freed); } };
		if (gputopo_host_alloc(on.get_device().get(), std::max<size_t>(bytes, 1), 0,
				       &address) < 0)
			throw detail::out_of_memory(gputopo_error_message());
		return { address, [on](void *freed) {
				// The queue does not know of the host's own execution spaces.
				if (Kokkos::is_initialized())
					Kokkos::DefaultHostExecutionSpace().fence();
				gputopo_host_free(on.get_device().get(), freed, on.get());
			} };
	}

	std::shared_ptr<void> memory;
	View unmanaged;
};

} // namespace gputopo_cxx

#endif
