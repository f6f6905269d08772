// SPDX-License-Identifier: MIT
// Uses each class of the C++ header on the default device, in the current folder, with no cast.
#include <gputopo.hpp>

#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <optional>

namespace topo = gputopo_cxx;

#define EXPECT(holds) expect(holds, #holds, __LINE__)
#define EXPECT_ERROR(code, ...) EXPECT(code_of([&] { __VA_ARGS__; }) == (code))

static void expect(bool holds, const char *what, int line)
{
	if (!holds)
		throw std::logic_error("line " + std::to_string(line) + ": not so: " + what);
}

template <class Function> static int code_of(Function function)
{
	try {
		function();
	} catch (const topo::error &error) {
		return *error.what() ? error.code() : 0;
	}
	return 0;
}

static std::vector<int> counting(size_t count)
{
	std::vector<int> numbers(count);

	std::iota(numbers.begin(), numbers.end(), 0);
	return numbers;
}

static uint64_t allocated(const topo::device &device, gputopo_memory_kind kind)
{
	gputopo_pool_stats stats = {};

	topo::check(gputopo_pool_get_stats(device.get(), kind, GPUTOPO_NODE_NEAR, &stats,
					   sizeof(stats)));
	return stats.bytes_allocated;
}

static void failures_are_thrown(const topo::context &context, const topo::queue &queue)
{
	EXPECT_ERROR(-EINVAL, topo::context({ { "speed", "11" } }));
	EXPECT_ERROR(-ENODEV, topo::device(context, "host", 9));
	EXPECT_ERROR(-ENOENT, topo::file(context, "absent"));
	EXPECT_ERROR(-ERANGE, topo::buffer<double>(queue, SIZE_MAX / 8 + 2));
	EXPECT_ERROR(-ERANGE, topo::region<int, 2>(context, { { SIZE_MAX / 2 + 2, 2 } }));
}

static void the_resource_pins_and_aligns(const topo::queue &queue)
{
	const topo::device &device = queue.get_device();
	const uint64_t before = allocated(device, GPUTOPO_KIND_PINNED);
	topo::pinned_resource pinned(queue, GPUTOPO_STRICT), twin(queue),
		other{ topo::queue(device) };
	gputopo_pointer_info info = {};
	std::string refusal;

	for (size_t alignment = 1; alignment <= 1 << 20; alignment *= 4) {
		for (const size_t size : { 0U, 1000U }) {
			void *data = pinned.allocate(size, alignment), *aligned = data;
			size_t room = alignment;

			EXPECT(std::align(alignment, 0, aligned, room) == data);
			topo::check(
				gputopo_pointer_get_info(device.get(), data, &info, sizeof(info)));
			EXPECT(info.is_ours && info.kind == GPUTOPO_KIND_PINNED &&
			       info.size >= size);
			twin.deallocate(std::memset(data, 1, size), size, alignment);
		}
	}
	queue.finish();
	EXPECT(allocated(device, GPUTOPO_KIND_PINNED) == before);
	EXPECT(pinned == twin && pinned != other && pinned != *std::pmr::new_delete_resource());
	try {
		const std::pmr::vector<char> large(128 << 20, &pinned);
	} catch (const std::bad_alloc &error) {
		refusal = error.what();
	}
	EXPECT(refusal.find("pinned-max") != std::string::npos);
}

static void copies_and_files_count_elements(const topo::context &context, const topo::queue &queue)
{
	const std::vector<int> sent = counting(1000);
	const topo::buffer<int> buffer(queue, 3000);
	const topo::file file(context, "numbers", GPUTOPO_READ | GPUTOPO_WRITE | GPUTOPO_DISCARD);
	std::vector<int> received(1000);
	int calls = 0;

	topo::copy(queue, buffer, sent.data(), 1000, GPUTOPO_ASYNC);
	topo::copy(queue, buffer.at(1000), buffer, 1000);
	file.write(queue, 3, buffer.at(1000), 500);
	file.write(queue, 2003, &sent[500], 500);
	file.read(queue, 3, buffer.at(2000), 1000);
	topo::copy(queue, received.data(), buffer.at(2000), 1000, GPUTOPO_ASYNC);
	queue.call([&calls, step = std::make_unique<int>(7)] { calls += *step; });
	const topo::event done = queue.record();

	done.wait();
	EXPECT(done.poll() && calls == 7 && received == sent);
	EXPECT(buffer.size() == 3000 && file.size() == 4003);
	EXPECT(buffer.data() == gputopo_buffer_get_pointer(buffer.get()));
	EXPECT_ERROR(-ERANGE, topo::copy(queue, buffer.at(2001), sent.data(), 1000));

	const topo::commit commit(context, "index");

	// An earlier run has left it, and only the last file of a commit may replace another.
	std::remove("part");
	commit.remove("numbers");
	commit.add("part").write(queue, 0, sent.data(), 2);
	commit.add().write(queue, 0, sent.data(), 1);
	commit.finish();
	EXPECT(topo::file(context, "part").size() == 8 && topo::file(context, "index").size() == 4);
	EXPECT_ERROR(-ENOENT, topo::file(context, "numbers", GPUTOPO_WRITE | GPUTOPO_EXISTING));
}

// While another queue's copy into it is held up, a freed buffer's memory must go to no one else.
static void a_buffer_outlasts_each_queue_that_used_it(const topo::queue &queue)
{
	const topo::queue other(queue.get_device());
	const topo::buffer<int> source(queue, 1 << 18);
	std::optional<topo::buffer<int>> target(std::in_place, queue, 1 << 18);
	const int *address = target->data();
	std::mutex gate;

	topo::copy(other, *target, source, 1 << 18);
	other.finish();
	gate.lock();
	other.call([&gate] { const std::lock_guard<std::mutex> passed(gate); });
	target.reset();
	const topo::buffer<int> next(queue, 1 << 18);

	gate.unlock();
	other.wait_event(queue.record());
	other.finish();
	EXPECT(next.data(other) != address);
}

static void views_have_their_strides(const topo::context &context, const topo::queue &queue,
				     gputopo_order order)
{
	const topo::region<int, 3> cube(context, { { 5, 6, 7 }, { 2, 4, 0 }, order });
	const topo::buffer<int> buffer(queue, 5 * 6 * 7);
	const bool is_c = order == GPUTOPO_ORDER_C;
	const auto at = [is_c](int i, int j, int k) {
		return is_c ? 42 * i + 7 * j + k : i + 5 * j + 30 * k;
	};
	std::vector<int> found(5 * 6 * 7);

	cube.write(cube.all(), counting(found.size()).data());
	auto view = cube.acquire_read({ { 1, 2, 3 }, { 2, 2, 2 }, { 1, 1, 1 } });

	EXPECT(*view.data() == at(1, 2, 3) && view(-1, 2, 1) == at(0, 4, 4));
	EXPECT(view.stride(is_c ? 2 : 0) == 1);
	EXPECT_ERROR(-EBUSY, cube.acquire_write(queue, cube.all()));
	view = cube.acquire_read({ { 4, 5, 6 }, { 1, 1, 1 } });
	EXPECT(view(0, 0, 0) == at(4, 5, 6));
	cube.acquire_write(queue, { {}, { 2, 4, 7 } }).release();
	view.release();

	cube.acquire_write({ { 3, 1, 2 }, { 1, 1, 1 } }, GPUTOPO_DISCARD)(0, 0, 0) = -1;
	cube.prefetch(queue, cube.all());
	EXPECT(cube.acquire_read(queue, cube.all()).data() != nullptr);
	cube.read(queue, { { 3, 1, 2 }, { 1, 1, 2 } }, buffer.at(9));
	cube.write(queue, { {}, { 1, 2, 1 } }, buffer.at(9));
	cube.read({ {}, { 1, 3, 1 } }, found.data());
	EXPECT(found[0] == -1 && found[1] == at(3, 1, 3) && found[2] == at(0, 2, 0));
	EXPECT_ERROR(-ERANGE, cube.acquire_read({ { 5, 0, 0 }, { 1, 1, 1 } }));
}

static void regions_reach_memory_and_files(const topo::context &context, const topo::queue &queue)
{
	const topo::shape<2> shape = { { 40, 25 }, { 10, 0 } };
	const std::vector<int> numbers = counting(1000);
	const topo::region<const int, 2> source(context, numbers.data(), shape);
	std::vector<int> restored(1000);
	const topo::checkpoint saved = source.checkpoint("saved");

	saved.wait();
	EXPECT(saved.poll());
	topo::region<int, 2>(context, restored.data(), shape).restore("saved");
	EXPECT(restored == numbers);
	EXPECT_ERROR(-ENOENT, source.checkpoint("absent/saved").wait());

	context.set_host_budget(16 << 20);
	const topo::file file(context, "saved", GPUTOPO_READ | GPUTOPO_WRITE);
	const topo::region<int> half(file, 2000, { { 500 } });

	half.acquire_write({ { 1 }, { 1 } })(0) *= -1;
	half.flush();
	file.read(queue, 2000, restored.data(), 2);
	EXPECT(restored[0] == 500 && restored[1] == -501 && half.stats().file_bytes_written > 0);
}

// Each parent ends before what was made from it.
static void objects_end_in_any_order()
{
	std::vector<int> numbers = counting(1000);
	std::optional<topo::queue> queue(std::in_place, topo::device(topo::context()));
	std::optional<topo::context> context(std::in_place);
	std::optional<topo::region<int>> region(std::in_place, *context, numbers.data(),
						topo::shape<1>{ { 1000 } });
	const topo::buffer<int> buffer(*queue, 1000);
	const topo::event event = queue->record();
	auto view = region->acquire_write(region->all());
	const auto beside =
		topo::region<int>(*context, { { 10 } })
			.acquire_read(topo::queue(topo::device(*context)), { {}, { 10 } });

	queue.reset();
	context.reset();
	region.reset();
	event.wait();
	view(999) = -1;
	view.release();
	EXPECT(numbers[999] == -1 && buffer.size() == 1000 && !gputopo_view_is_copy(beside.get()));
}

static void groups_sleep_and_swap(const topo::context &context, const topo::queue &queue)
{
	const topo::sleep_group group(context), other(context);
	int *numbers = group.alloc<int>(queue.get_device(), 1000);

	other.sleep();
	group.swap_for(other, GPUTOPO_DISCARD);
	EXPECT_ERROR(-EBUSY, group.alloc<int>(queue.get_device(), 1));
	group.wake();
	EXPECT(gputopo_sleep_group_contains(group.get(), numbers + 999) == 1);
	group.release(numbers);
	EXPECT_ERROR(-EINVAL, group.release(numbers));
}

int main()
try {
	const topo::context context({ { "pinned-max", "64M" } });
	const topo::device device = topo::device::bind_rank(context);
	const topo::queue own(device);
	const topo::queue queue = device.backend() == "cuda" ?
					  topo::queue::wrap_cuda(device, own.cuda_stream()) :
					  own;

	EXPECT(topo::device(context, device.backend(), device.index()).get() == device.get());
	device.set_budget(64 << 20);
	failures_are_thrown(context, queue);
	the_resource_pins_and_aligns(queue);
	copies_and_files_count_elements(context, queue);
	a_buffer_outlasts_each_queue_that_used_it(queue);
	views_have_their_strides(context, queue, GPUTOPO_ORDER_C);
	views_have_their_strides(context, queue, GPUTOPO_ORDER_FORTRAN);
	regions_reach_memory_and_files(context, queue);
	groups_sleep_and_swap(context, queue);
	objects_end_in_any_order();
	std::printf("all is well on %s\n", device.id().c_str());
	return EXIT_SUCCESS;
} catch (const std::exception &error) {
	std::puts(error.what());
	return EXIT_FAILURE;
}
