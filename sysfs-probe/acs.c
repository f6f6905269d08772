/* SPDX-License-Identifier: MIT */
#include <endian.h>
#include <fcntl.h>

#include "sysfs-probe/probe.h"

#define EXTENDED_START 0x100
#define CAPABILITIES_MAX 480 /* as many as fit */
#define CAPABILITY_ACS 0x000d

/* Word by word, since each is a slow access to the device. Without root, only 64 bytes read. */
static bool read_word(int config, uint32_t offset, uint32_t *word)
{
	if (pread(config, word, sizeof(*word), offset) != sizeof(*word))
		return false;
	*word = le32toh(*word);
	return true;
}

int probe_acs(int folder)
{
	AUTO_CLOSE int config =
		openat(folder, "config", O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	uint32_t offset = EXTENDED_START, word;

	for (int i = 0;
	     i < CAPABILITIES_MAX && read_word(config, offset, &word) && word != UINT32_MAX; i++) {
		if ((word & 0xffff) == CAPABILITY_ACS)
			return read_word(config, offset + 4, &word) ? (int)(word >> 16) : UNKNOWN;
		offset = word >> 20 & ~3U;
		if (offset < EXTENDED_START)
			return 0;
	}
	return UNKNOWN;
}
