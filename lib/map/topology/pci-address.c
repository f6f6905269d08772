/* SPDX-License-Identifier: MIT */
#include "lib/map/topology/pci-address.h"

#include <stdio.h>

#include "lib/base/util.h"

bool pci_address_parse(const char *text, pci_address *address)
{
	static const struct {
		unsigned int bits;
		char end;
	} fields[] = { { 32, ':' }, { 8, ':' }, { 5, '.' }, { 3, '\0' } };
	pci_address parsed = 0;

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		size_t digits = strspn(text, "0123456789abcdefABCDEF");
		unsigned long long value = strtoull(text, NULL, 16);

		if (!digits || text[digits] != fields[i].end || value >> fields[i].bits)
			return false;
		parsed = parsed << fields[i].bits | value;
		text += digits + 1;
	}
	*address = parsed;
	return true;
}

void pci_address_format(pci_address address, char text[PCI_ADDRESS_MAX])
{
	snprintf(text, PCI_ADDRESS_MAX, "%04x:%02x:%02x.%x", (uint32_t)(address >> 16),
		 (unsigned int)(address >> 8 & 0xff), (unsigned int)(address >> 3 & 0x1f),
		 (unsigned int)(address & 7));
}
