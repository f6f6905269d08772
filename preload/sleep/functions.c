/* SPDX-License-Identifier: MIT */
#include "preload/sleep/functions.h"

#include "preload/linker.h"
#include "preload/process.h"

struct functions cuda;

/* The header's macros turn a name into that of the export with the header's signature. */
#define EXPORT_OF(name) #name
#define FIND(name) linker_resolve(driver->library, EXPORT_OF(name), &found.name)

/* No lock is held while it looks, since a constructor may come here with the dynamic linker's. */
bool functions_find(void)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static atomic_bool has_looked, is_complete;
	struct functions found;
	bool has_all;

	if (has_looked)
		return is_complete;
	has_all = driver->is_complete;
#define FIND_NEEDED(name) has_all &= FIND(name);
#define FIND_OPTIONAL(name) FIND(name);
	SLEEP_FUNCTIONS(FIND_NEEDED)
	OPTIONAL_FUNCTIONS(FIND_OPTIONAL)
	FIND(cuCtxSetFlags);
	FIND(cuCtxGetFlags);
	LOCKED(&lock);

	if (!has_looked)
		cuda = found;
	is_complete = has_all;
	has_looked = true;
	return has_all;
}

const char *describe(CUresult result)
{
	const char *text = NULL;

	return cuda.cuGetErrorString(result, &text) == CUDA_SUCCESS && text ? text :
									      "an unknown error";
}

int attribute_of(CUdevice device, CUdevice_attribute attribute)
{
	int value = 0;

	return driver->cuDeviceGetAttribute(&value, attribute, device) == CUDA_SUCCESS ? value : 0;
}
