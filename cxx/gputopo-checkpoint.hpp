// SPDX-License-Identifier: MIT
//
// Checkpoints of the arrays of many ranks, for C++17. The contracts are those of
// gputopo-checkpoint.h, and the conventions those of gputopo.hpp. An array's type is named after T
// as NumPy does, such as "float64". A T that is no number has only its size.
#ifndef GPUTOPO_CHECKPOINT_HPP
#define GPUTOPO_CHECKPOINT_HPP

#include <gputopo-checkpoint.h>

#include <gputopo.hpp>
#include <optional>

namespace gputopo_cxx
{

// A box of a global array, and where it lies in the local one. A local extent of 0 means no ghosts.
template <size_t N> struct array_box {
	std::string name;
	std::array<size_t, N> extent, start, count;
	std::array<size_t, N> local_extent = {}, local_start = {};
	gputopo_order order = GPUTOPO_ORDER_C;
};

namespace detail
{

// It borrows the box's name.
template <class T, size_t N> gputopo_array array_of(const array_box<N> &box)
{
	static_assert(N <= GPUTOPO_DIMENSIONS_MAX, "an array has at most 12 dimensions");
	gputopo_array plain = {};

	plain.name = box.name.c_str();
	plain.type = type_name<std::remove_const_t<T>>();
	plain.element_size = bytes_of<T>(1);
	plain.dimensions = N;
	plain.order = box.order;
	std::copy_n(box.extent.begin(), N, plain.extent);
	std::copy_n(box.start.begin(), N, plain.start);
	std::copy_n(box.count.begin(), N, plain.count);
	std::copy_n(box.local_extent.begin(), N, plain.local_extent);
	std::copy_n(box.local_start.begin(), N, plain.local_start);
	return plain;
}

template <class T, size_t N> gputopo_array array_of(const array_box<N> &box, T *host)
{
	gputopo_array plain = array_of<T>(box);

	plain.memory = gputopo_place_at(host);
	return plain;
}

template <class T, size_t N> gputopo_array array_of(const array_box<N> &box, const buffer<T> &in)
{
	gputopo_array plain = array_of<T>(box);

	plain.memory = gputopo_place_in(in.get(), 0);
	return plain;
}

template <class T, size_t M, size_t N>
gputopo_array array_of(const array_box<N> &box, const region<T, M> &in)
{
	gputopo_array plain = array_of<T>(box);

	plain.region = in.get();
	return plain;
}

} // namespace detail

// One rank's share of a checkpoint. It keeps its buffers and regions alive, and waits when it ends.
class [[nodiscard]] checkpoint_share : public detail::handle<gputopo_checkpoint>
{
public:
	checkpoint_share(const context &in, const queue &on, const std::string &folder,
			 int64_t step, int rank = 0, int ranks = 1)
	    : user(on)
	{
		gputopo_checkpoint *made = nullptr;

		check(gputopo_checkpoint_begin(in.get(), folder.c_str(), step, rank, ranks, &made));
		own(made, gputopo_checkpoint_free, in, on, kept);
	}

	// The memory is a pointer to the host's, a buffer or a region.
	template <size_t N, class Memory>
	void add(const array_box<N> &box, const Memory &memory, unsigned int flags = 0) const
	{
		const gputopo_array plain = detail::array_of(box, memory);

		if constexpr (std::is_class_v<Memory>)
			kept->memory.push_back(std::make_shared<Memory>(memory));
		check(gputopo_checkpoint_add(get(), &plain, flags));
	}

	void set_budget(const device &on, size_t bytes) const
	{
		check(gputopo_checkpoint_set_budget(get(), on.get(), bytes));
	}

	void set_host_budget(size_t bytes) const
	{
		check(gputopo_checkpoint_set_budget(get(), nullptr, bytes));
	}

	void start() const
	{
		gputopo_event *made = nullptr;

		check(gputopo_checkpoint_start(get(), user.get(), 0, &made));
		kept->copied.reset(made, gputopo_event_free);
	}

	// After this, the CPU and any queue may change what was added with GPUTOPO_ASYNC.
	void wait_for_sources() const { check(gputopo_event_wait(kept->copied.get())); }

	bool poll() const { return check(gputopo_checkpoint_poll(get())) > 0; }
	void wait() const { check(gputopo_checkpoint_wait(get())); }
	void commit() const { check(gputopo_checkpoint_commit(get())); }

private:
	// The queue keeps the context alive until the others have gone.
	struct parts {
		queue owner;
		std::vector<std::shared_ptr<void>> memory;
		std::shared_ptr<gputopo_event> copied;
	};

	queue user;
	std::shared_ptr<parts> kept = std::make_shared<parts>(parts{ user, {}, {} });
};

// It is empty if the folder has no checkpoint.
inline std::optional<int64_t> find_checkpoint(const context &in, const std::string &folder,
					      unsigned int flags = GPUTOPO_READ,
					      int64_t up_to = INT64_MAX)
{
	const int64_t step = gputopo_checkpoint_find(in.get(), folder.c_str(), up_to, flags);

	return step == -ENOENT ? std::nullopt : std::optional(check(step));
}

inline void prune_checkpoints(const context &in, const std::string &folder, int64_t step,
			      size_t keep)
{
	check(gputopo_checkpoint_prune(in.get(), folder.c_str(), step, keep));
}

class restore : public detail::handle<gputopo_restore>
{
public:
	restore(const context &in, const std::string &folder, int64_t step)
	{
		gputopo_restore *made = nullptr;

		check(gputopo_restore_open(in.get(), folder.c_str(), step, &made));
		own(made, gputopo_restore_free, in);
	}

	// The memory is a pointer to the host's, a buffer or a region.
	template <size_t N, class Memory>
	void read(const queue &on, const array_box<N> &box, Memory &&memory) const
	{
		static_assert(!std::is_const_v<std::remove_pointer_t<std::decay_t<Memory>>>,
			      "the memory is read-only");
		const gputopo_array plain = detail::array_of(box, memory);

		check(gputopo_restore_read(get(), on.get(), &plain, 1, 0));
	}
};

} // namespace gputopo_cxx

#endif
