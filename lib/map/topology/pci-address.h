/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define PCI_ADDRESS_MAX sizeof("ffffffff:ff:ff.ff")

/* Domain, bus, device and function in one number, which sorts in PCI order. */
typedef uint64_t pci_address;

#define PCI_ADDRESS_NONE UINT64_MAX

/* Reads "0000:07:00.0", in either case and with a domain of up to 32 bits. */
bool pci_address_parse(const char *text, pci_address *address);
void pci_address_format(pci_address address, char text[PCI_ADDRESS_MAX]);

static inline pci_address pci_address_of(uint32_t domain, uint8_t bus, uint8_t device,
					 uint8_t function)
{
	return (pci_address)domain << 16 | (pci_address)bus << 8 | (pci_address)device << 3 |
	       function;
}

/* devfn is device << 3 | function, which NVIDIA's OpenCL calls the slot. */
static inline pci_address pci_address_of_devfn(uint32_t domain, uint8_t bus, uint8_t devfn)
{
	return pci_address_of(domain, bus, devfn >> 3, devfn & 7);
}
