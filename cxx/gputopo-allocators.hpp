// SPDX-License-Identifier: MIT
//
// What the adapters for Thrust, RMM and Kokkos share: memory from a device's pools, by its address.
#ifndef GPUTOPO_ALLOCATORS_HPP
#define GPUTOPO_ALLOCATORS_HPP

#include <gputopo.hpp>
#include <new>

namespace gputopo_cxx::detail
{

// The exception is the other library's own for a lack of memory, made from the message.
template <class Exception> void *device_allocate(const queue &first, size_t bytes, size_t alignment)
{
	gputopo_buffer *made = nullptr;

	if (first.get_device().backend() == "opencl")
		throw error(-ENOTSUP,
			    "OpenCL's memory has no address; use a CUDA device or the CPU");
	if (gputopo_buffer_new(first.get(), std::max<size_t>(bytes, 1), 0, &made) < 0)
		throw Exception(gputopo_error_message());
	void *address = gputopo_buffer_get_pointer(made);

	if (reinterpret_cast<uintptr_t>(address) % alignment == 0)
		return address;
	gputopo_buffer_free(made, first.get());
	throw Exception("the pool's memory is not aligned enough; raise the setting alignment");
}

inline void device_deallocate(const queue &last_use, void *address) noexcept
{
	gputopo_queue *const user = last_use.get();

	gputopo_buffer_free_at(last_use.get_device().get(), address, &user, 1);
}

// The same for memory that any stream may use at once, and that any may still be using.
template <class Exception>
void *device_allocate_now(const queue &own, size_t bytes, size_t alignment)
{
	void *address = device_allocate<Exception>(own, bytes, alignment);

	if (gputopo_queue_finish(own.get()) == 0)
		return address;
	const std::string why = gputopo_error_message();

	device_deallocate(own, address);
	throw Exception(why.c_str());
}

class out_of_memory : public std::bad_alloc
{
public:
	explicit out_of_memory(const char *message) : why(message) {}
	const char *what() const noexcept override { return why.what(); }

private:
	std::runtime_error why; // which, unlike a string, is copied without throwing
};

} // namespace gputopo_cxx::detail

#endif
