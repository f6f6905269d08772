/* SPDX-License-Identifier: MIT */
/* A turn is a lock on one byte of the driver's device file, which all users and containers share.
 */
#include "preload/sleep/turn.h"

#include <errno.h>

#include "preload/sleep/mappings.h"

#define DEVICE_FILE "/dev/nvidiactl"

static off_t places[DEVICES_MAX];
static size_t count;
static int file = -1;

void turn_prepare(uint64_t devices)
{
	count = 0;
	for (CUdevice device = 0; device < DEVICES_MAX; device++)
		if (devices & device_bit(device))
			places[count++] =
				(off_t)attribute_of(device, CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID)
					<< 16 |
				attribute_of(device, CU_DEVICE_ATTRIBUTE_PCI_BUS_ID) << 8 |
				attribute_of(device, CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID);
}

/* Where there is no such file, as under WSL, nobody can hold a turn. */
bool turn_take(void)
{
	file = open(DEVICE_FILE, O_RDWR | O_CLOEXEC);
	for (size_t i = 0; file >= 0 && i < count; i++) {
		struct flock lock = { .l_type = F_WRLCK, .l_start = places[i], .l_len = 1 };

		if (fcntl(file, F_OFD_SETLK, &lock) < 0 && errno == EAGAIN) {
			turn_end();
			return refuse("another process is waking on its GPU");
		}
	}
	return true;
}

/* Closing would not be enough if a child had been forked meanwhile. */
void turn_end(void)
{
	if (file >= 0)
		fcntl(file, F_OFD_SETLK, &(struct flock){ .l_type = F_UNLCK });
	close_at(&file);
	file = -1;
}
