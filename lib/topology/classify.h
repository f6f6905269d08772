/* SPDX-License-Identifier: MIT */
/* What a PCI function is. */
#pragma once

#include "lib/topology/topology.h"

#define PCI_VENDOR_AMD 0x1002
#define PCI_VENDOR_INTEL 0x8086
#define PCI_VENDOR_NVIDIA 0x10de

bool pci_is_accelerator(const struct gputopo_pci *pci);
bool pci_is_nic(const struct gputopo_pci *pci);
bool pci_is_vga(const struct gputopo_pci *pci);

/* Whether it can turn out to be either, going by its class alone. */
bool pci_may_matter(const struct gputopo_pci *pci);
