/* SPDX-License-Identifier: MIT */
/*
 * dl_iterate_phdr() keeps objects from being unloaded, and its callbacks from running side by side.
 * But they may not call dlsym(), and they also see objects that another thread has yet to relocate.
 * So one pass lists the slots, then the look-ups wait for that thread, and a second pass writes.
 */
#include "preload/sleep/links.h"

#include <link.h>
#include <sys/mman.h>

#include "preload/process.h"

#define OBJECTS_MAX 4096

struct slot {
	void **address, *value;
	bool is_read_only;
	struct slot *next;
	char name[];
};

struct scan {
	bool is_forced, has_begun, has_failed, has_written, is_stale;
	unsigned long long adds, subs;
	struct slot *slots;
};

struct object {
	const struct dl_phdr_info *info;
	const ElfW(Sym) * symbols;
	const char *strings;
};

static void *(*replacement_of)(const char *name); /* constant after the constructor */
static _Atomic(const char *) obstacle;

/* Only callbacks use these. */
static _Atomic(unsigned long long) adds_done, subs_seen;
static _Atomic(const void *) unrelated[OBJECTS_MAX]; /* objects that do not link the driver */
static atomic_size_t unrelated_count;

UNINSTRUMENTED bool is_driver_name(const char *name)
{
	return name[0] == 'c' && name[1] == 'u' && name[2] >= 'A' && name[2] <= 'Z';
}

static void note_name(const char *name)
{
	if (strcmp(name, "gputopo_new") == 0)
		obstacle =
			"it calls libgputopo, whose threads cannot be held back; use a sleep group in it";
}

static const ElfW(Phdr) * find_segment(const struct dl_phdr_info *info, ElfW(Word) type)
{
	for (size_t i = 0; i < info->dlpi_phnum; i++)
		if (info->dlpi_phdr[i].p_type == type)
			return &info->dlpi_phdr[i];
	return NULL;
}

static uintptr_t dynamic_value(const struct dl_phdr_info *info, ElfW(Sxword) tag)
{
	const ElfW(Phdr) *segment = find_segment(info, PT_DYNAMIC);

	for (const ElfW(Dyn) *entry = segment ? (void *)(info->dlpi_addr + segment->p_vaddr) : NULL;
	     entry && entry->d_tag != DT_NULL; entry++)
		if (entry->d_tag == tag)
			return entry->d_un.d_val;
	return 0;
}

/* glibc has added the base to most of them, but not in a section that is read-only. */
static const void *dynamic_pointer(const struct dl_phdr_info *info, ElfW(Sxword) tag)
{
	const uintptr_t value = dynamic_value(info, tag);

	return (const void *)(value && value < info->dlpi_addr ? value + info->dlpi_addr : value);
}

/* The dynamic linker protects only the pages that end inside the segment. */
static bool is_read_only(const struct dl_phdr_info *info, uintptr_t address)
{
	const ElfW(Phdr) *segment = find_segment(info, PT_GNU_RELRO);
	const uintptr_t start = segment ? info->dlpi_addr + segment->p_vaddr : 0;

	return segment && address / page_size() >= start / page_size() &&
	       address / page_size() < (start + segment->p_memsz) / page_size();
}

static void list_slots(struct scan *scan, const struct object *object, const ElfW(Rela) * table,
		       size_t first, size_t bytes)
{
	for (size_t i = first; table && i < bytes / sizeof(*table); i++) {
		const ElfW(Sym) *symbol = &object->symbols[ELF64_R_SYM(table[i].r_info)];
		const uintptr_t address = object->info->dlpi_addr + table[i].r_offset;
		const char *name = object->strings + symbol->st_name;
		struct slot *slot;

		if (symbol->st_shndx != SHN_UNDEF || table[i].r_addend)
			continue;
		note_name(name);
		if (!is_driver_name(name))
			continue;
		slot = malloc(sizeof(*slot) + strlen(name) + 1);
		scan->has_failed |= !slot || dynamic_value(object->info, DT_FLAGS) & DF_TEXTREL;
		if (!slot)
			return;
		*slot = (struct slot){ (void **)address, NULL, is_read_only(object->info, address),
				       scan->slots };
		memcpy(slot->name, name, strlen(name) + 1);
		scan->slots = slot;
	}
}

static int list_object(struct dl_phdr_info *info, size_t size, void *data)
{
	struct scan *scan = data;
	const struct slot *before = scan->slots;
	struct object object = { info };

	if (!scan->has_begun && !scan->is_forced && info->dlpi_adds == adds_done)
		return 1;
	/* Another object may have taken the address of one that is gone. */
	if (atomic_exchange(&subs_seen, info->dlpi_subs) != info->dlpi_subs)
		unrelated_count = 0;
	scan->has_begun = true;
	scan->adds = info->dlpi_adds;
	scan->subs = info->dlpi_subs;
	for (size_t i = 0; i < unrelated_count; i++)
		if (unrelated[i] == info->dlpi_phdr)
			return 0;
	object.symbols = dynamic_pointer(info, DT_SYMTAB);
	object.strings = dynamic_pointer(info, DT_STRTAB);
	list_slots(scan, &object, dynamic_pointer(info, DT_RELA), dynamic_value(info, DT_RELACOUNT),
		   dynamic_value(info, DT_RELASZ));
	list_slots(scan, &object, dynamic_pointer(info, DT_JMPREL), 0,
		   dynamic_value(info, DT_PLTRELSZ));
	if (scan->slots == before && !scan->has_failed && unrelated_count < OBJECTS_MAX)
		unrelated[unrelated_count++] = info->dlpi_phdr;
	return 0;
}

static bool protect(const struct slot *slot, int rights)
{
	return !slot->is_read_only || mprotect((void *)((uintptr_t)slot->address & -page_size()),
					       page_size(), rights) == 0;
}

static int write_slots(struct dl_phdr_info *info, size_t size, void *data)
{
	struct scan *scan = data;

	scan->is_stale = info->dlpi_subs != scan->subs;
	if (scan->is_stale)
		return 1;
	for (const struct slot *slot = scan->slots; slot && !scan->has_failed; slot = slot->next) {
		if (!slot->value || __atomic_load_n(slot->address, __ATOMIC_RELAXED) == slot->value)
			continue;
		scan->has_failed = !protect(slot, PROT_READ | PROT_WRITE);
		if (scan->has_failed)
			break;
		__atomic_store_n(slot->address, slot->value, __ATOMIC_RELEASE);
		protect(slot, PROT_READ);
		scan->has_written = true;
	}
	adds_done = scan->adds;
	return 1;
}

static bool rewrite(bool is_forced)
{
	struct scan scan;
	INSIDE();

	do {
		scan = (struct scan){ is_forced };
		dl_iterate_phdr(list_object, &scan);
		for (struct slot *slot = scan.slots; slot; slot = slot->next)
			slot->value = replacement_of(slot->name);
		if (scan.has_begun)
			dl_iterate_phdr(write_slots, &scan);
		while (scan.slots) {
			AUTO_FREE struct slot *first = scan.slots;

			scan.slots = first->next;
		}
	} while (scan.is_stale);
	if (scan.has_failed)
		obstacle = "the calls of a library that links the driver could not be redirected";
	return scan.has_written;
}

void links_start(void *(*replace)(const char *name))
{
	replacement_of = replace;
	rewrite(true);
}

void links_refresh(void)
{
	if (replacement_of && !is_inside)
		rewrite(false);
}

UNINSTRUMENTED void links_note_lookup(const char *name)
{
	if (!replacement_of)
		return;
	note_name(name);
	links_refresh();
}

bool links_repair(void)
{
	return replacement_of && rewrite(true);
}

const char *links_obstacle(void)
{
	return obstacle;
}
