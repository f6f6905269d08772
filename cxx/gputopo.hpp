// SPDX-License-Identifier: MIT
//
// libgputopo for C++17. Names and contracts are those of gputopo.h, except that:
//
//   - A failure is thrown as an error. Sizes and offsets count elements, but those in a file and
//     budgets count bytes.
//   - An object keeps alive all that it was made from, so they may end in any order. A copy of one
//     is another handle to the same thing; a view can only be moved.
//   - A destructor cannot report a failure. To see one, call release(), flush() or wait() first.
//   - get() is the C handle, for the calls that are not here.
//   - On OpenCL a device's memory has no address, so use get() and not data().
#ifndef GPUTOPO_HPP
#define GPUTOPO_HPP

#include <gputopo-checkpoint.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <memory>
#include <memory_resource>
#include <mutex>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

// cudaStream_t and cudaEvent_t point to these.
struct CUstream_st;
struct CUevent_st;

// The name gputopo is taken, by the C header's context.
namespace gputopo_cxx
{

class error : public std::runtime_error
{
public:
	error(int code, const char *message) : std::runtime_error(message), number(code) {}

	// A negative errno.
	int code() const noexcept { return number; }

private:
	int number;
};

// For the result of any C call.
template <class Result> Result check(Result result)
{
	if (result < 0)
		throw error(static_cast<int>(result), gputopo_error_message());
	return result;
}

namespace detail
{

template <class C> class handle
{
public:
	C *get() const noexcept { return shared.get(); }

protected:
	// end(made) runs when the last handle goes, and only then does it let go of the parents.
	template <class End, class... Parents> void own(C *made, End end, const Parents &...parents)
	{
		shared.reset(made, [end, parents...](C *object) { end(object); });
	}

private:
	std::shared_ptr<C> shared;
};

template <class T> const char *type_name()
{
	static const std::string bits = std::to_string(sizeof(T) * 8);
	static const std::string name =
		std::is_same_v<T, bool>	    ? "bool" :
		std::is_floating_point_v<T> ? "float" + bits :
		std::is_integral_v<T>	    ? (std::is_signed_v<T> ? "int" : "uint") + bits :
		std::is_same_v<T, std::complex<float>> || std::is_same_v<T, std::complex<double>> ?
					"complex" + bits :
					"";

	return name.c_str();
}

template <class T> size_t bytes_of(size_t count)
{
	static_assert(std::is_trivially_copyable_v<T>, "the library copies elements as bytes");
	if (count > SIZE_MAX / sizeof(T))
		throw error(-ERANGE,
			    "that many elements do not fit in memory; is a count negative?");
	return count * sizeof(T);
}

} // namespace detail

class context : public detail::handle<gputopo>
{
public:
	// The keys are in gputopo-settings(7): context({ { "backend", "cuda" } }).
	explicit context(std::initializer_list<std::pair<std::string, std::string>> settings = {})
	{
		gputopo_config *config = nullptr;
		gputopo *made = nullptr;

		check(gputopo_config_new(&config));
		const std::unique_ptr<gputopo_config, void (*)(gputopo_config *)> owner(
			config, gputopo_config_free);

		for (const auto &[key, value] : settings)
			check(gputopo_config_set(config, key.c_str(), value.c_str()));
		check(gputopo_new(config, &made));
		own(made, gputopo_free);
	}

	void flush() const { check(gputopo_flush(get())); }
	void set_host_budget(size_t bytes) const { check(gputopo_set_host_budget(get(), bytes)); }
};

class device
{
public:
	// The default one.
	explicit device(const context &in) : owner(in)
	{
		check(gputopo_device_open_default(in.get(), &opened));
	}

	device(const context &in, const std::string &backend, int index) : owner(in)
	{
		check(gputopo_device_open_index(in.get(), backend.c_str(), index, &opened));
	}

	static device bind_rank(const context &in, unsigned int flags = 0)
	{
		gputopo_device *bound = nullptr;

		check(gputopo_bind_rank(in.get(), flags, &bound));
		return { in, bound };
	}

	gputopo_device *get() const noexcept { return opened; }
	std::string id() const { return gputopo_device_get_id(opened); }
	std::string backend() const { return gputopo_device_get_backend(opened); }
	int index() const { return check(gputopo_device_get_index(opened)); }
	void set_budget(size_t bytes) const { check(gputopo_device_set_budget(opened, bytes)); }

private:
	device(context in, gputopo_device *bound) : owner(std::move(in)), opened(bound) {}

	context owner;
	gputopo_device *opened = nullptr;
};

class event : public detail::handle<gputopo_event>
{
public:
	static event wrap_cuda(const device &of, CUevent_st *cuda_event)
	{
		gputopo_event *made = nullptr;

		check(gputopo_event_wrap_cuda(of.get(), cuda_event, &made));
		return { of, made };
	}

	bool poll() const { return check(gputopo_event_poll(get())) > 0; }
	void wait() const { check(gputopo_event_wait(get())); }
	bool wait_for(double seconds) const
	{
		return check(gputopo_event_wait_for(get(), seconds)) > 0;
	}

	// These two are for a copy with GPUTOPO_ASYNC. Progress is the bytes done, and all of them.
	void cancel() const { check(gputopo_event_cancel(get())); }
	std::pair<std::size_t, std::size_t> progress() const
	{
		std::pair<std::size_t, std::size_t> bytes;

		check(gputopo_event_get_progress(get(), &bytes.first, &bytes.second));
		return bytes;
	}

private:
	friend class queue;
	event(const device &of, gputopo_event *made) { own(made, gputopo_event_free, of); }
};

class queue : public detail::handle<gputopo_queue>
{
public:
	explicit queue(const device &on) : owner(on)
	{
		gputopo_queue *made = nullptr;

		check(gputopo_queue_new(on.get(), 0, &made));
		own(made, gputopo_queue_free, on);
	}

	static queue wrap_cuda(const device &on, CUstream_st *stream)
	{
		gputopo_queue *made = nullptr;

		check(gputopo_queue_wrap_cuda(on.get(), stream, &made));
		return { on, made };
	}

	const device &get_device() const noexcept { return owner; }

	CUstream_st *cuda_stream() const
	{
		void *stream = nullptr;

		check(gputopo_queue_get_cuda(get(), &stream));
		return static_cast<CUstream_st *>(stream);
	}

	// Runs a copy of it on the CPU, in queue order. It must neither throw, nor call the library
	// or a driver, so it must hold no handle.
	template <class Function> void call(Function function) const
	{
		auto task = std::make_unique<Function>(std::move(function));
		const auto run = [](void *data) noexcept {
			(*std::unique_ptr<Function>(static_cast<Function *>(data)))();
		};

		check(gputopo_queue_call(get(), run, task.get()));
		static_cast<void>(task.release());
	}

	gputopo_explanation explain() const
	{
		gputopo_explanation why{};

		check(gputopo_queue_explain(get(), &why, sizeof(why)));
		return why;
	}

	event record() const
	{
		gputopo_event *made = nullptr;

		check(gputopo_queue_record(get(), &made));
		return { owner, made };
	}

	void wait_event(const event &awaited) const
	{
		check(gputopo_queue_wait_event(get(), awaited.get()));
	}
	void finish() const { check(gputopo_queue_finish(get())); }

private:
	queue(const device &on, gputopo_queue *made) : owner(on)
	{
		own(made, gputopo_queue_free, on);
	}

	device owner;
};

// Pinned memory for std::pmr containers. What they let go of is not used again until the queue's
// work is done; finish any other queue that uses it first. A refusal throws std::bad_alloc.
class pinned_resource : public std::pmr::memory_resource
{
public:
	explicit pinned_resource(queue last_use, unsigned int flags = 0)
	    : user(std::move(last_use)), alloc_flags(flags)
	{
	}

private:
	class failure : public std::bad_alloc
	{
	public:
		const char *what() const noexcept override { return message->c_str(); }

	private:
		// Shared, since copying an exception must not throw.
		std::shared_ptr<std::string> message =
			std::make_shared<std::string>(gputopo_error_message());
	};

	// The setting alignment is never less. Beyond it, a block's start is noted before the data.
	static constexpr size_t natural = 16;

	void *do_allocate(size_t size, size_t alignment) override
	{
		const size_t extra = alignment > natural ? alignment : 0;
		const size_t total = std::clamp<size_t>(size, 1, SIZE_MAX - extra) + extra;
		void *block = nullptr;

		if (gputopo_host_alloc(user.get_device().get(), total, alloc_flags, &block) < 0)
			throw failure();
		if (!extra)
			return block;
		char *data = static_cast<char *>(block) + extra -
			     reinterpret_cast<uintptr_t>(block) % extra;

		std::memcpy(data - sizeof(block), &block, sizeof(block));
		return data;
	}

	void do_deallocate(void *data, size_t /*size*/, size_t alignment) override
	{
		void *block = data;

		if (alignment > natural)
			std::memcpy(&block, static_cast<char *>(data) - sizeof(block),
				    sizeof(block));
		gputopo_host_free(user.get_device().get(), block, user.get());
	}

	bool do_is_equal(const memory_resource &other) const noexcept override
	{
		const auto *pinned = dynamic_cast<const pinned_resource *>(&other);

		return pinned && pinned->user.get() == user.get();
	}

	queue user;
	unsigned int alloc_flags;
};

namespace detail
{

// A buffer, and the queues that it is freed after.
class buffer_uses
{
public:
	buffer_uses(const queue &first, size_t bytes, unsigned int flags)
	    : kept{ first }, queues{ first.get() }
	{
		check(gputopo_buffer_new(first.get(), bytes, flags, &made));
	}
	buffer_uses(const buffer_uses &) = delete;
	buffer_uses &operator=(const buffer_uses &) = delete;
	~buffer_uses() { gputopo_buffer_free_after(made, queues.data(), queues.size()); }

	gputopo_buffer *get() const noexcept { return made; }

	gputopo_buffer *on(const queue &user)
	{
		const std::lock_guard<std::mutex> held(lock);

		if (std::find(queues.begin(), queues.end(), user.get()) == queues.end()) {
			kept.push_back(user);
			queues.push_back(user.get());
		}
		return made;
	}

private:
	gputopo_buffer *made = nullptr;
	std::mutex lock;
	std::vector<queue> kept;
	std::vector<gputopo_queue *> queues;
};

} // namespace detail

// One end of a copy: a pointer to host memory, a buffer, or buffer.at(offset).
template <class T> class place
{
public:
	place(T *host) : address(host) {}
	place(detail::buffer_uses *in, size_t offset) : uses(in), bytes(detail::bytes_of<T>(offset))
	{
	}

	template <class From, class = std::enable_if_t<std::is_same_v<const From, T>>>
	place(const place<From> &other)
	    : address(other.address), uses(other.uses), bytes(other.bytes)
	{
	}

	gputopo_place on(const queue &user) const
	{
		return uses ? gputopo_place_in(uses->on(user), bytes) : gputopo_place_at(address);
	}

private:
	template <class> friend class place;

	T *address = nullptr;
	detail::buffer_uses *uses = nullptr;
	size_t bytes = 0;
};

// It is freed after the work of its first queue, and of each that a copy or data() names.
template <class T> class buffer
{
public:
	buffer(const queue &first, size_t count, unsigned int flags = 0)
	    : uses(std::make_shared<detail::buffer_uses>(first, detail::bytes_of<T>(count), flags))
	{
	}

	gputopo_buffer *get() const noexcept { return uses->get(); }
	size_t size() const noexcept { return gputopo_buffer_get_size(get()) / sizeof(T); }

	// For a kernel on its first queue, or on another.
	T *data() const { return static_cast<T *>(gputopo_buffer_get_pointer(get())); }
	T *data(const queue &user) const
	{
		return static_cast<T *>(gputopo_buffer_get_pointer(uses->on(user)));
	}

	place<T> at(size_t offset) const { return { uses.get(), offset }; }
	operator place<T>() const { return at(0); }
	operator place<const T>() const { return { uses.get(), 0 }; }

private:
	std::shared_ptr<detail::buffer_uses> uses;
};

namespace detail
{

// Only for their types: what an end of a copy holds, without const.
template <class T> T element_of(const T *);
template <class T> std::remove_const_t<T> element_of(const place<T> &);
template <class T> T element_of(const buffer<T> &);
template <class End> using element = decltype(element_of(std::declval<End &>()));

template <class T> gputopo_place place_of(place<T> end, const queue &user)
{
	return end.on(user);
}

} // namespace detail

// For an event that follows a copy, record the queue.
template <class To>
void copy(const queue &on, To &&to, place<const detail::element<To>> from, size_t count,
	  unsigned int flags = 0)
{
	using T = detail::element<To>;

	check(gputopo_copy(on.get(), detail::place_of<T>(to, on), from.on(on),
			   detail::bytes_of<T>(count), flags, nullptr));
}

class file : public detail::handle<gputopo_file>
{
public:
	file(const context &in, const std::string &path, unsigned int flags = GPUTOPO_READ)
	    : owner(in)
	{
		gputopo_file *made = nullptr;

		check(gputopo_file_open(in.get(), path.c_str(), flags, &made));
		own(made, gputopo_file_free, in);
	}

	const context &get_context() const noexcept { return owner; }
	uint64_t size() const { return static_cast<uint64_t>(check(gputopo_file_get_size(get()))); }

	template <class To, class T = detail::element<To>>
	void read(const queue &on, uint64_t offset, To &&to, size_t count,
		  unsigned int flags = 0) const
	{
		const gputopo_file_range range = { detail::place_of<T>(to, on), offset,
						   detail::bytes_of<T>(count) };

		check(gputopo_file_read(get(), on.get(), &range, 1, flags, nullptr));
	}

	template <class From, class T = detail::element<From>>
	void write(const queue &on, uint64_t offset, From &&from, size_t count,
		   unsigned int flags = 0) const
	{
		const gputopo_file_range range = { detail::place_of<const T>(from, on), offset,
						   detail::bytes_of<T>(count) };

		check(gputopo_file_write(get(), on.get(), &range, 1, flags, nullptr));
	}

private:
	friend class commit;

	file(const context &in, gputopo_file *made) : owner(in)
	{
		own(made, gputopo_file_free, in);
	}

	context owner;
};

/* Replaces one file or many as a whole. Unless it is finished, its files are discarded. */
class commit : public detail::handle<gputopo_commit>
{
public:
	commit(const context &in, const std::string &path, unsigned int flags = GPUTOPO_DURABLE)
	    : owner(in)
	{
		gputopo_commit *made = nullptr;

		check(gputopo_commit_begin(in.get(), path.c_str(), flags, &made));
		own(made, gputopo_commit_free, in);
	}

	/* Without a name, the file is the path itself. */
	file add(const std::string &name = "") const
	{
		gputopo_file *made = nullptr;

		check(gputopo_commit_add(get(), name.empty() ? nullptr : name.c_str(), &made));
		return file(owner, made);
	}

	void remove(const std::string &name) const
	{
		check(gputopo_commit_remove(get(), name.c_str()));
	}

	void finish() const { check(gputopo_commit_finish(get())); }

private:
	context owner;
};

template <size_t N> struct shape {
	std::array<size_t, N> extent, tile = {};
	gputopo_order order = GPUTOPO_ORDER_C;
};

template <size_t N> struct box {
	std::array<size_t, N> start, count, halo = {};
};

// It is released when it ends, so queue the work on it before that.
template <class T, size_t N> class view
{
public:
	view(view &&other) noexcept
	    : held(std::exchange(other.held, nullptr)), first(other.first), strides(other.strides),
	      parents(std::move(other.parents))
	{
	}

	view &operator=(view other) noexcept
	{
		std::swap(held, other.held);
		std::swap(parents, other.parents);
		first = other.first;
		strides = other.strides;
		return *this;
	}

	~view() { gputopo_view_release(held); }

	gputopo_view *get() const noexcept { return held; }
	T *data() const noexcept { return first; }
	size_t stride(size_t dimension) const { return strides.at(dimension); }

	// Of memory that the CPU can reach. Indices count from the box's start, so into a halo they
	// may be negative.
	template <class... Indices> T &operator()(Indices... indices) const noexcept
	{
		static_assert(sizeof...(indices) == N, "give an index for each dimension");
		ptrdiff_t offset = 0;
		size_t i = 0;

		((offset += static_cast<ptrdiff_t>(indices) * static_cast<ptrdiff_t>(strides[i++])),
		 ...);
		return first[offset];
	}

	void release()
	{
		check(gputopo_view_release(held));
		held = nullptr;
		parents = {};
	}

private:
	template <class, size_t> friend class region;
	using owners = std::pair<detail::handle<gputopo_region>, detail::handle<gputopo_queue>>;

	view(gputopo_view *acquired, owners from)
	    : held(acquired), first(static_cast<T *>(gputopo_view_get_pointer(acquired))),
	      parents(std::move(from))
	{
		for (size_t i = 0; i < N; i++)
			strides[i] = gputopo_view_get_stride(held, static_cast<int>(i));
	}

	gputopo_view *held;
	T *first;
	std::array<size_t, N> strides = {};
	owners parents;
};

// It waits when it ends.
class [[nodiscard]] checkpoint : public detail::handle<gputopo_checkpoint>
{
public:
	bool poll() const { return check(gputopo_checkpoint_poll(get())) > 0; }
	void wait() const { check(gputopo_checkpoint_wait(get())); }

private:
	template <class, size_t> friend class region;
	checkpoint(const context &in, gputopo_checkpoint *made)
	{
		own(made, gputopo_checkpoint_free, in);
	}
};

// An array of N dimensions that may be larger than the device. With a const T it is read-only.
// Each call that takes a queue has a twin without one, for the host.
template <class T, size_t N = 1> class region : public detail::handle<gputopo_region>
{
	static_assert(N >= 1 && N <= 3, "a region has 1, 2 or 3 dimensions");

public:
	// Zeroed.
	region(const context &in, const shape<N> &layout, unsigned int flags = 0) : owner(in)
	{
		gputopo_region *made = nullptr;

		check(gputopo_region_new(in.get(), size_of(layout), flags, &made));
		adopt(made, layout);
	}

	// Over the application's memory, which must outlive the region, its copies and its views.
	region(const context &in, T *memory, const shape<N> &layout) : owner(in)
	{
		gputopo_region *made = nullptr;

		check(gputopo_region_wrap(in.get(), const_cast<std::remove_const_t<T> *>(memory),
					  size_of(layout), access, &made));
		adopt(made, layout);
	}

	region(const file &in, uint64_t offset, const shape<N> &layout, unsigned int flags = 0)
	    : owner(in.get_context())
	{
		gputopo_region *made = nullptr;

		check(gputopo_region_open(in.get(), offset, size_of(layout), flags | access,
					  &made));
		adopt(made, layout);
	}

	box<N> all() const noexcept { return { {}, extent }; }

	view<const T, N> acquire_read(const queue &on, const box<N> &part,
				      unsigned int flags = 0) const
	{
		return acquire<const T>(on, part, flags | GPUTOPO_READ);
	}

	view<const T, N> acquire_read(const box<N> &part, unsigned int flags = 0) const
	{
		return acquire<const T>({}, part, flags | GPUTOPO_READ);
	}

	// It may be read too, unless the flags have GPUTOPO_DISCARD.
	view<T, N> acquire_write(const queue &on, const box<N> &part, unsigned int flags = 0) const
	{
		return acquire<T>(on, part, for_writing(flags));
	}

	view<T, N> acquire_write(const box<N> &part, unsigned int flags = 0) const
	{
		return acquire<T>({}, part, for_writing(flags));
	}

	// Copies of a box. The other end has no gaps.
	void read(const queue &on, const box<N> &part, place<std::remove_const_t<T>> to) const
	{
		read_box(on.get(), part, to.on(on));
	}

	void read(const box<N> &part, std::remove_const_t<T> *to) const
	{
		read_box(nullptr, part, gputopo_place_at(to));
	}
	void write(const queue &on, const box<N> &part, place<const T> from) const
	{
		write_box(on.get(), part, from.on(on));
	}
	void write(const box<N> &part, const T *from) const
	{
		write_box(nullptr, part, gputopo_place_at(from));
	}

	void prefetch(const queue &to, const box<N> &part, unsigned int flags = 0) const
	{
		const gputopo_box plain = to_c(part);

		check(gputopo_region_prefetch_box(get(), to.get(), &plain, flags));
	}

	void flush() const { check(gputopo_region_flush(get())); }

	gputopo_cxx::checkpoint checkpoint(const std::string &path) const
	{
		gputopo_checkpoint *made = nullptr;

		check(gputopo_region_checkpoint(get(), path.c_str(), 0, &made));
		return { owner, made };
	}

	void restore(const std::string &path) const
	{
		static_assert(!std::is_const_v<T>, "the region is read-only");
		check(gputopo_region_restore(get(), path.c_str()));
	}

	gputopo_region_stats stats() const
	{
		gputopo_region_stats counts = {};

		check(gputopo_region_get_stats(get(), &counts, sizeof(counts)));
		return counts;
	}

private:
	static constexpr unsigned int access = std::is_const_v<T> ? 0 : GPUTOPO_WRITE;

	static size_t size_of(const shape<N> &layout)
	{
		size_t count = 1;

		for (const size_t length : layout.extent)
			count = length && count > SIZE_MAX / length ? SIZE_MAX : count * length;
		return detail::bytes_of<T>(count);
	}

	static unsigned int for_writing(unsigned int flags)
	{
		static_assert(!std::is_const_v<T>, "the region is read-only");
		return flags | GPUTOPO_WRITE | (flags & GPUTOPO_DISCARD ? 0 : GPUTOPO_READ);
	}

	static gputopo_box to_c(const box<N> &part)
	{
		gputopo_box plain = {};

		std::copy_n(part.start.begin(), N, plain.start);
		std::copy_n(part.count.begin(), N, plain.count);
		std::copy_n(part.halo.begin(), N, plain.halo);
		return plain;
	}

	void adopt(gputopo_region *made, const shape<N> &layout)
	{
		gputopo_shape plain = { N, layout.order, sizeof(T), {}, {} };

		own(made, gputopo_region_free, owner);
		extent = layout.extent;
		std::copy_n(layout.extent.begin(), N, plain.extent);
		std::copy_n(layout.tile.begin(), N, plain.tile);
		check(gputopo_region_set_shape(made, &plain));
		check(gputopo_region_set_type(made, detail::type_name<std::remove_const_t<T>>()));
	}

	template <class Element>
	view<Element, N> acquire(const detail::handle<gputopo_queue> &on, const box<N> &part,
				 unsigned int flags) const
	{
		const gputopo_box plain = to_c(part);
		gputopo_view *made = nullptr;

		check(gputopo_region_acquire_box(get(), on.get(), &plain, flags, &made));
		return { made, { *this, on } };
	}

	void read_box(gputopo_queue *on, const box<N> &part, gputopo_place to) const
	{
		const gputopo_box plain = to_c(part);

		check(gputopo_region_read_box(get(), on, &plain, to, nullptr, 0, nullptr));
	}

	void write_box(gputopo_queue *on, const box<N> &part, gputopo_place from) const
	{
		static_assert(!std::is_const_v<T>, "the region is read-only");
		const gputopo_box plain = to_c(part);

		check(gputopo_region_write_box(get(), on, &plain, from, nullptr, 0, nullptr));
	}

	context owner;
	std::array<size_t, N> extent = {};
};

// Device memory that sleeps and wakes at the same addresses. It all ends with the group.
class sleep_group : public detail::handle<gputopo_sleep_group>
{
public:
	explicit sleep_group(const context &in)
	{
		gputopo_sleep_group *made = nullptr;

		check(gputopo_sleep_group_new(in.get(), 0, &made));
		own(made, gputopo_sleep_group_free, in);
	}

	template <class T> T *alloc(const device &on, size_t count) const
	{
		void *made = nullptr;

		check(gputopo_sleep_group_alloc(get(), on.get(), detail::bytes_of<T>(count), 0,
						&made));
		return static_cast<T *>(made);
	}

	void release(void *pointer) const { check(gputopo_sleep_group_release(get(), pointer)); }
	void sleep(unsigned int flags = 0) const { check(gputopo_sleep_group_sleep(get(), flags)); }
	void wake(unsigned int flags = 0) const { check(gputopo_sleep_group_wake(get(), flags)); }

	// This one sleeps, and the other wakes.
	void swap_for(const sleep_group &other, unsigned int flags = 0) const
	{
		check(gputopo_sleep_group_swap(get(), other.get(), flags));
	}
};

} // namespace gputopo_cxx

#endif
