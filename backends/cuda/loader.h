/* SPDX-License-Identifier: MIT */
/*
 * Opens libcuda.so.1 at run time. A user lists the functions it needs as X(name, version), where
 * the version fixes the signature: asking with the driver's own would give a newer one.
 */
#pragma once

#include <cudaTypedefs.h>
#include <stddef.h>

struct cuda_symbol {
	const char *name;
	int version;
	void *pointer; /* to the function pointer that is filled */
};

/* cuda.h turns many names into macros for name_v2; the field's name then follows it. */
#define CUDA_FIELD(name, version) PFN_##name##_v##version name;
#define CUDA_SYMBOL(name, version) { #name, version, &cuda.name },

/* Starts the driver, once, and fills the pointers. -ENODEV if there is no driver or no GPU. */
int cuda_load(const struct cuda_symbol *symbols, size_t count);

/* Sets the error, naming the call, and returns its errno. */
int cuda_fail(CUresult result, const char *call);

static inline int cuda_check(CUresult result, const char *call)
{
	return result == CUDA_SUCCESS ? 0 : cuda_fail(result, call);
}

/* Calls through the struct of CUDA_FIELDs that is named cuda where this is used. */
#define CUDA(name, ...) cuda_check(cuda.name(__VA_ARGS__), #name)
