// SPDX-License-Identifier: MIT
//
// An allocator for Thrust's containers, and for its algorithms' temporary memory, over a device's
// pool. The memory is in the queue's order, as a buffer is, so run Thrust on that queue's stream.
// Thrust's default is the legacy stream: queue::wrap_cuda(device, nullptr).
#ifndef GPUTOPO_THRUST_HPP
#define GPUTOPO_THRUST_HPP

#include <thrust/device_malloc_allocator.h>
#include <thrust/device_ptr.h>

#include <gputopo-allocators.hpp>

namespace gputopo_cxx
{

template <class T> class thrust_allocator : public thrust::device_malloc_allocator<T>
{
public:
	using pointer = thrust::device_ptr<T>;
	using propagate_on_container_move_assignment = std::true_type;
	using propagate_on_container_swap = std::true_type;
	using is_always_equal = std::false_type;

	template <class U> struct rebind {
		using other = thrust_allocator<U>;
	};

	explicit thrust_allocator(queue on) : user(std::move(on)) {}
	template <class U> thrust_allocator(const thrust_allocator<U> &other) : user(other.user) {}

	// These keep nvcc from making copies for the device, as it would after the base class's.
	thrust_allocator(const thrust_allocator &other)
	    : thrust::device_malloc_allocator<T>(), user(other.user)
	{
	}
	thrust_allocator &operator=(const thrust_allocator &) = default;
	~thrust_allocator() {}

	pointer allocate(size_t count)
	{
		if (count > SIZE_MAX / sizeof(T))
			throw std::bad_array_new_length();
		return pointer(static_cast<T *>(detail::device_allocate<detail::out_of_memory>(
			user, count * sizeof(T), alignof(T))));
	}

	void deallocate(pointer memory, size_t /*count*/) noexcept
	{
		detail::device_deallocate(user, memory.get());
	}

	bool operator==(const thrust_allocator &other) const
	{
		return user.get() == other.user.get();
	}
	bool operator!=(const thrust_allocator &other) const { return !(*this == other); }

private:
	template <class> friend class thrust_allocator;

	queue user;
};

} // namespace gputopo_cxx

#endif
