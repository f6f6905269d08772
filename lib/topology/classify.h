/* SPDX-License-Identifier: MIT */
/* What a PCI function is. */
#pragma once

#include "lib/topology/topology.h"

#define CLASS_BRIDGE 0x0604

bool pci_is_accelerator(const struct gputopo_pci *pci);
bool pci_is_nic(const struct gputopo_pci *pci);
bool pci_is_vga(const struct gputopo_pci *pci);

/* "NVIDIA", "AMD" or "Intel"; else NULL. */
const char *pci_vendor_name(const struct gputopo_pci *pci);

/* Whether it can turn out to be either, going by its class alone. */
bool pci_may_matter(const struct gputopo_pci *pci);
