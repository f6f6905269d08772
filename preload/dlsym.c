/* SPDX-License-Identifier: MIT */
/*
 * dlsym(), by which the CUDA runtime and most frameworks reach the driver.
 *
 * glibc answers RTLD_NEXT and RTLD_DEFAULT by its return address, so every other name has to be
 * passed on with a jump. C cannot promise one, least of all without optimisation. Machines other
 * than these three have no CUDA, and keep glibc's dlsym().
 */
#include "preload/hooks.h"
#include "preload/library.h"
#include "preload/linker.h"
#include "preload/process.h"
#include "preload/sleep/links.h"

/* What the caller's own libraries define, as when a plug-in links the driver. */
static void *find_near(const char *file, const char *name)
{
	void *handle = file ? dlopen(file, RTLD_LAZY | RTLD_NOLOAD) : NULL;
	void *found = handle ? linker_find_in(handle, name) : NULL;

	if (handle)
		dlclose(handle);
	return found;
}

static bool is_ours(const void *address)
{
	return address && linker_file_of(address) == linker_own_file();
}

/* The driver's own threads must not wait at the gate, since a checkpoint needs them. */
static bool is_part_of_driver(const char *file)
{
	return process_may_sleep() && file &&
	       (strstr(file, "/libcuda.so") || strstr(file, "/libnvidia-ml.so"));
}

static void *find_hooked(void *handle, const char *name)
{
	const char *caller = linker_file_of(__builtin_return_address(0));
	void *found = linker_next_dlsym()(handle, name);

	/* Our exports must not make a program believe that it has a driver. */
	if (is_ours(found) || (!found && handle == RTLD_DEFAULT && process_may_sleep())) {
		found = linker_find_next(name);
		if (!found && handle == RTLD_DEFAULT)
			found = find_near(caller, name);
		if (!found || is_ours(found))
			found = linker_libc_dlsym()(RTLD_NEXT, name); /* for dlerror() */
	}
	/* libgputopo is the engine, and would come back to itself. */
	if (found && !is_inside && !library_is_file(caller) && !is_part_of_driver(caller))
		found = hooks_swap(name, found);
	if (found)
		dlerror();
	return found;
}

/* Gives the function to jump to. */
dlsym_fn dlsym_choose(void *handle, const char *name);

__attribute__((used)) UNINSTRUMENTED dlsym_fn dlsym_choose(void *handle, const char *name)
{
	/* What has just been loaded is about to be called. */
	links_note_lookup(name);
	if (handle != RTLD_NEXT && is_driver_name(name) && hooks_cover(name))
		return find_hooked;
	return linker_next_dlsym();
}

#define DEFINE_DLSYM(instructions)                                                       \
	__asm__(".pushsection .text\n.globl dlsym\n.type dlsym, %function\n.p2align 4\n" \
		"dlsym:\n.cfi_startproc\n" instructions                                  \
		".cfi_endproc\n.size dlsym, . - dlsym\n.popsection")

#if defined(__x86_64__)
DEFINE_DLSYM("endbr64\n"
	     "sub $24, %rsp\n"
	     ".cfi_adjust_cfa_offset 24\n"
	     "mov %rdi, (%rsp)\n"
	     "mov %rsi, 8(%rsp)\n"
	     "call dlsym_choose\n"
	     "mov (%rsp), %rdi\n"
	     "mov 8(%rsp), %rsi\n"
	     "add $24, %rsp\n"
	     ".cfi_adjust_cfa_offset -24\n"
	     "jmp *%rax\n");
#elif defined(__aarch64__)
DEFINE_DLSYM("hint 34\n" /* bti c */
	     "stp x29, x30, [sp, -32]!\n"
	     ".cfi_adjust_cfa_offset 32\n"
	     ".cfi_offset x30, -24\n"
	     "stp x0, x1, [sp, 16]\n"
	     "bl dlsym_choose\n"
	     "mov x16, x0\n"
	     "ldp x0, x1, [sp, 16]\n"
	     "ldp x29, x30, [sp], 32\n"
	     ".cfi_adjust_cfa_offset -32\n"
	     ".cfi_restore x30\n"
	     "br x16\n");
#elif defined(__powerpc64__) && _CALL_ELF == 2
DEFINE_DLSYM("addis 2, 12, .TOC. - dlsym@ha\n"
	     "addi 2, 2, .TOC. - dlsym@l\n"
	     ".localentry dlsym, . - dlsym\n"
	     "mflr 0\n"
	     "std 0, 16(1)\n"
	     "stdu 1, -48(1)\n"
	     ".cfi_adjust_cfa_offset 48\n"
	     ".cfi_offset lr, 16\n"
	     "std 3, 32(1)\n"
	     "std 4, 40(1)\n"
	     "bl dlsym_choose\n"
	     "nop\n"
	     "mr 12, 3\n"
	     "mtctr 12\n"
	     "ld 3, 32(1)\n"
	     "ld 4, 40(1)\n"
	     "addi 1, 1, 48\n"
	     ".cfi_adjust_cfa_offset -48\n"
	     "ld 0, 16(1)\n"
	     "mtlr 0\n"
	     ".cfi_restore lr\n"
	     "bctr\n");
#endif
