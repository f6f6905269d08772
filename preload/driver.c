/* SPDX-License-Identifier: MIT */
#include "preload/driver.h"

#include "preload/linker.h"
#include "preload/process.h"

static const struct driver no_driver;

_Atomic(const struct driver *) driver = &no_driver;

/* No lock, since a constructor may come here with the dynamic linker's held. */
bool driver_find(bool may_load)
{
	const struct driver *none = &no_driver;
	struct driver *found;
	void *library;

	if (driver->library)
		return true;
	/* This finds it by its SONAME too, whatever name or path the program opened it by. */
	library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL | (may_load ? 0 : RTLD_NOLOAD));
	found = library ? calloc(1, sizeof(*found)) : NULL;
	if (!found) {
		dlerror();
		return false;
	}
	*found = (struct driver){ library, true };
#define RESOLVE(name, version, suffix) \
	found->is_complete &= linker_resolve(library, #name suffix, &found->name);
	DRIVER_FUNCTIONS(RESOLVE)
	linker_resolve(library, "cuCtxGetId", &found->cuCtxGetId);
	if (!atomic_compare_exchange_strong(&driver, &none, found))
		free(found);
	return true;
}
