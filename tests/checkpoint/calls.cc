// SPDX-License-Identifier: MIT
// Two ranks save a grid without its ghosts, and one restores a box of it, through the C++ header.
#include <cstdio>
#include <gputopo-checkpoint.hpp>
#include <numeric>
#include <sys/resource.h>

namespace gt = gputopo_cxx;

static void expect(bool holds, const char *what)
{
	if (!holds)
		throw std::runtime_error(what);
}

static void run()
{
	const gt::context context;
	const gt::queue queue{ gt::device(context) };
	std::vector<double> local(12), column(4);

	expect(!gt::find_checkpoint(context, "from-cxx"), "nothing is there at first");
	for (int rank = 1; rank >= 0; rank--) {
		const gt::checkpoint_share share(context, queue, "from-cxx", 5, rank, 2);
		const gt::array_box<2> own = {
			"u",	  { 4, 2 }, { 2 * static_cast<size_t>(rank), 0 },
			{ 2, 2 }, { 3, 4 }, { 1, 1 }
		};

		std::iota(local.begin(), local.end(), 100 * rank);
		if (rank) {
			const gt::region<double, 2> region(context, { { 3, 4 } });

			region.write(region.all(), local.data());
			share.add(own, region);
		} else {
			const gt::buffer<double> buffer(queue, local.size());

			gt::copy(queue, buffer, local.data(), local.size());
			share.add(own, buffer, GPUTOPO_ASYNC);
		}
		share.start();
		share.wait_for_sources();
		if (rank == 0)
			share.commit();
	}
	const gt::restore restore(context, "from-cxx",
				  gt::find_checkpoint(context, "from-cxx").value_or(0));
	const gt::array_box<2> wanted = { "u", { 4, 2 }, { 0, 1 }, { 4, 1 } };

	restore.read(queue, wanted, column.data());
	expect(column == std::vector<double>{ 6, 10, 106, 110 },
	       "the column is that of both ranks");
	restore.read(queue, wanted, gt::buffer<int64_t>(queue, 4));
}

// The limit makes each write fail in the background, and only destructors learn of that.
static void fail_unseen(const std::string &how)
{
	const rlimit limit = { 4096, 4096 };
	const gt::context context;
	const std::vector<double> values(100000);
	const gt::file file(context, how, GPUTOPO_WRITE);
	const gt::queue queue{ gt::device(context) };
	const gputopo_file_range range = { gputopo_place_at(const_cast<double *>(values.data())), 0,
					   100000 };

	expect(setrlimit(RLIMIT_FSIZE, &limit) == 0, "the limit can be set");
	if (how == "write") {
		gt::check(gputopo_file_write(file.get(), queue.get(), &range, 1, GPUTOPO_ASYNC,
					     nullptr));
		return;
	}
	const gt::checkpoint_share share(context, queue, "lost", 1);

	share.add(gt::array_box<1>{ "u", { values.size() }, { 0 }, { values.size() } },
		  values.data());
	share.start();
}

int main(int count, char **arguments)
{
	try {
		count > 1 ? fail_unseen(arguments[1]) : run();
	} catch (const std::exception &failure) {
		std::puts(failure.what());
	}
}
