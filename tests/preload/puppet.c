/* SPDX-License-Identifier: MIT */
/*
 * A program with memory of several kinds on each GPU. It does what each line of its input says, and
 * then prints one line. It frees everything in an exit handler, as CUDA's runtime does.
 */
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>

#include "tests/preload/common.h"

#define GPUS_MAX 2
#define LARGE (8 * MIB)

static const size_t sizes[] = { 8, 4096, 700 * KIB, LARGE };

static struct gpu {
	CUcontext context;
	CUdeviceptr blocks[ARRAY_SIZE(sizes)];
} gpus[GPUS_MAX];

static int gpu_count;
static char *expected, *found;
static CUstream stream;
static CUgraphExec executable;
static CUdeviceptr scratch, opened;
static void *driver;

static void expect_noise(CUdeviceptr address, size_t size, uint64_t seed)
{
	fill_with_noise(expected, size, seed);
	MUST(cuMemcpyDtoH(found, address, size));
	EXPECT(memcmp(expected, found, size) == 0);
}

static void write_noise(CUdeviceptr address, size_t size, uint64_t seed)
{
	fill_with_noise(expected, size, seed);
	MUST(cuMemcpyHtoD(address, expected, size));
}

static void each_block(void (*function)(CUdeviceptr, size_t, uint64_t))
{
	for (int i = gpu_count; i--;) {
		MUST(cuCtxSetCurrent(gpus[i].context));
		for (size_t k = 0; k < ARRAY_SIZE(sizes); k++)
			function(gpus[i].blocks[k], sizes[k], (size_t)i * 100 + k);
	}
}

static void check(const char *unused)
{
	each_block(expect_noise);
}

static void nothing(const char *unused)
{
}

static void begin_capture(const char *unused)
{
	MUST(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
	MUST(cuMemcpyDtoDAsync(scratch, gpus[0].blocks[3], LARGE, stream));
}

static void end_capture(const char *unused)
{
	CUgraph graph;

	MUST(cuStreamEndCapture(stream, &graph));
	MUST(cuGraphInstantiateWithFlags(&executable, graph, 0));
}

static void replay(const char *unused)
{
	MUST(cuMemsetD8Async(scratch, 0, LARGE, stream));
	MUST(cuGraphLaunch(executable, stream));
	MUST(cuStreamSynchronize(stream));
	expect_noise(scratch, LARGE, 3);
}

/* Each of the two blocks of the first GPU, as 128 hexadecimal digits. */
static void export_blocks(const char *unused)
{
	for (size_t k = 1; k < ARRAY_SIZE(sizes); k += 2) {
		CUipcMemHandle handle;

		MUST(cuIpcGetMemHandle(&handle, gpus[0].blocks[k]));
		for (size_t i = 0; i < sizeof(handle); i++)
			printf("%02x", (unsigned char)handle.reserved[i]);
	}
	putchar(' ');
}

/* It keeps the large one open. */
static void import_blocks(const char *digits)
{
	for (size_t k = 1; k < ARRAY_SIZE(sizes); k += 2) {
		CUipcMemHandle handle;
		CUdeviceptr again, base;
		size_t size;

		for (size_t i = 0; i < sizeof(handle); i++, digits += 2)
			handle.reserved[i] =
				(char)strtol((char[]){ digits[0], digits[1], '\0' }, NULL, 16);
		if (opened)
			MUST(cuIpcCloseMemHandle(opened));
		MUST(cuIpcOpenMemHandle(&opened, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
		MUST(cuIpcOpenMemHandle(&again, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
		MUST(cuIpcCloseMemHandle(again));
		MUST(cuMemGetAddressRange(&base, &size, opened + 1));
		EXPECT(again == opened && base == opened && size == sizes[k]);
		expect_noise(opened, sizes[k], k);
	}
}

static void write_imported(const char *unused)
{
	write_noise(opened, LARGE, 77);
	MUST(cuCtxSynchronize());
}

static void see_exported(const char *unused)
{
	expect_noise(gpus[0].blocks[3], LARGE, 77);
	write_noise(gpus[0].blocks[3], LARGE, 3);
}

static void allocate_managed(const char *unused)
{
	CUdeviceptr managed;

	MUST(cuMemAllocManaged(&managed, 3 * MIB, CU_MEM_ATTACH_GLOBAL));
}

static void create_unmapped(const char *unused)
{
	const CUmemAllocationProp kind = { .type = CU_MEM_ALLOCATION_TYPE_PINNED,
					   .location = { CU_MEM_LOCATION_TYPE_DEVICE, 0 } };
	CUmemGenericAllocationHandle handle;

	MUST(cuMemCreate(&handle, 4 * MIB, &kind, 0));
}

/* The second GPU's context ends, and leaves memory that the program has mapped. */
static void reset_second(const char *unused)
{
	const CUmemAllocationProp kind = { .type = CU_MEM_ALLOCATION_TYPE_PINNED,
					   .location = { CU_MEM_LOCATION_TYPE_DEVICE, 1 } };
	const CUmemAccessDesc access = { kind.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE };
	CUmemGenericAllocationHandle handle;
	CUdeviceptr address;

	MUST(cuCtxSetCurrent(gpus[1].context));
	MUST(cuMemCreate(&handle, 2 * MIB, &kind, 0));
	MUST(cuMemAddressReserve(&address, 2 * MIB, 0, 0, 0));
	MUST(cuMemMap(address, 2 * MIB, 0, handle, 0));
	MUST(cuMemSetAccess(address, 2 * MIB, &access, 1));
	MUST(cuDevicePrimaryCtxReset(--gpu_count));
	MUST(cuCtxSetCurrent(gpus[0].context));
}

static void enable_peer(const char *unused)
{
	MUST(cuCtxEnablePeerAccess(gpus[1].context, 0));
}

static void copy_to_peer(const char *plainly)
{
	const CUdeviceptr to = gpus[1].blocks[3], from = gpus[0].blocks[3];

	MUST(*plainly ?
		     cuMemcpyAsync(to, from, LARGE, stream) :
		     cuMemcpyPeerAsync(to, gpus[1].context, from, gpus[0].context, LARGE, stream));
	MUST(cuStreamSynchronize(stream));
	MUST(cuCtxSetCurrent(gpus[1].context));
	expect_noise(gpus[1].blocks[3], LARGE, 3);
	write_noise(gpus[1].blocks[3], LARGE, 103);
	MUST(cuCtxSetCurrent(gpus[0].context));
}

static atomic_bool is_untied;

static void wait_until_untied(void *unused)
{
	while (!is_untied)
		usleep(1000);
}

static void *wait_for_stream(void *unused)
{
	MUST(cuCtxSetCurrent(gpus[0].context));
	MUST(cuStreamSynchronize(stream));
	return NULL;
}

/*
 * The stream's work, and with an argument a thread in the driver, wait for the main thread's calls.
 */
static void tie(const char *with_thread)
{
	pthread_t thread;

	is_untied = false;
	MUST(cuLaunchHostFunc(stream, wait_until_untied, NULL));
	if (*with_thread)
		EXPECT(!pthread_create(&thread, NULL, wait_for_stream, NULL) &&
		       !pthread_detach(thread));
}

static void untie(const char *unused)
{
	int count;

	MUST(cuDeviceGetCount(&count));
	is_untied = true;
}

/* The child's call must come back, whatever the driver answers. */
static void fork_child(const char *unused)
{
	const pid_t child = fork();
	int status, count;

	if (!child) {
		cuDeviceGetCount(&count);
		_exit(0);
	}
	EXPECT(waitpid(child, &status, 0) == child && status == 0);
}

static void call_plugin(const char *path)
{
	void *plugin = dlopen(path, RTLD_LAZY | RTLD_DEEPBIND);

	EXPECT(plugin);
	((void (*)(void))(uintptr_t)dlsym(plugin, "plugin_run"))();
}

static void capture_by_future_call(const char *unused)
{
	MUST(((CUresult(*)(CUstream))look_up(driver, "cuStreamBeginCaptureOfTheFuture", 99000, 0))(
		stream));
	end_capture(NULL);
}

static void check_now(void)
{
	check(NULL);
	puts("saved");
}

static void check_at_exit(const char *unused)
{
	atexit(check_now);
}

/* POSIX forbids this, and many programs do it. */
static void exit_now(int number)
{
	exit(7); /* NOLINT(bugprone-signal-handler,cert-sig30-c) */
}

static void exit_on_signal(const char *unused)
{
	signal(SIGUSR1, exit_now);
}

static void free_block(CUdeviceptr address, size_t size, uint64_t seed)
{
	MUST(cuMemFree(address));
}

static void clean_up(void)
{
	if (cuCtxSetCurrent(gpus[0].context) == CUDA_ERROR_DEINITIALIZED)
		return;
	each_block(free_block);
	MUST(cuStreamDestroy(stream));
	MUST(cuDevicePrimaryCtxRelease(0));
}

static void set_up(void)
{
	MUST(cuInit(0));
	MUST(cuDeviceGetCount(&gpu_count));
	gpu_count = gpu_count < GPUS_MAX ? gpu_count : GPUS_MAX;
	for (int i = 0; i < gpu_count; i++) {
		MUST(cuDevicePrimaryCtxRetain(&gpus[i].context, i));
		MUST(cuCtxSetCurrent(gpus[i].context));
		for (size_t k = 0; k < ARRAY_SIZE(sizes); k++)
			MUST(cuMemAlloc(&gpus[i].blocks[k], sizes[k]));
	}
	each_block(write_noise);
	MUST(cuMemAlloc(&scratch, LARGE));
	MUST(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
	atexit(clean_up);
}

int main(void)
{
	static const struct {
		const char *name;
		void (*run)(const char *argument);
	} orders[] = {
		{ "check", check },
		{ "nothing", nothing },
		{ "begin-capture", begin_capture },
		{ "end-capture", end_capture },
		{ "replay", replay },
		{ "export", export_blocks },
		{ "import", import_blocks },
		{ "write-imported", write_imported },
		{ "see-exported", see_exported },
		{ "managed", allocate_managed },
		{ "unmapped", create_unmapped },
		{ "reset-second", reset_second },
		{ "enable-peer", enable_peer },
		{ "copy-to-peer", copy_to_peer },
		{ "tie", tie },
		{ "untie", untie },
		{ "fork", fork_child },
		{ "plugin", call_plugin },
		{ "future-capture", capture_by_future_call },
		{ "check-at-exit", check_at_exit },
		{ "exit-on-signal", exit_on_signal },
	};
	char line[PATH_MAX];

	setvbuf(stdout, NULL, _IOLBF, 0);
	driver = dlopen("libcuda.so.1", RTLD_NOW);
	expected = new_pageable(LARGE);
	found = new_pageable(LARGE);
	set_up();
	printf("%d\n", (int)getpid());
	while (fgets(line, sizeof(line), stdin) && strcmp(line, "exit\n") != 0) {
		char *argument = line;
		const char *name = strsep(&argument, " \n");
		size_t i = 0;

		argument[strcspn(argument, "\n")] = '\0';
		while (strcmp(orders[i].name, name) != 0)
			EXPECT(++i < ARRAY_SIZE(orders));
		orders[i].run(argument);
		puts("done");
	}
	return 7;
}
