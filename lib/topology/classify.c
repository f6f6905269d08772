/* SPDX-License-Identifier: MIT */
#include "lib/topology/classify.h"

#define CLASS_VGA 0x0300
#define CLASS_3D 0x0302
#define CLASS_OTHER_DISPLAY 0x0380
#define CLASS_INFINIBAND_BUS 0x0c06
#define BASE_CLASS_NETWORK 0x02
#define BASE_CLASS_ACCELERATOR 0x12

bool pci_is_vga(const struct gputopo_pci *pci)
{
	return pci->class_code == CLASS_VGA;
}

bool pci_is_accelerator(const struct gputopo_pci *pci)
{
	/* A BMC's video chip is VGA too, but comes from other vendors and cannot render. */
	if (pci_is_vga(pci))
		return pci->has_render_node || pci->vendor_id == PCI_VENDOR_NVIDIA ||
		       pci->vendor_id == PCI_VENDOR_AMD || pci->vendor_id == PCI_VENDOR_INTEL;
	return pci->class_code == CLASS_3D || pci->class_code == CLASS_OTHER_DISPLAY ||
	       pci->class_code / 0x100 == BASE_CLASS_ACCELERATOR;
}

bool pci_is_nic(const struct gputopo_pci *pci)
{
	return pci->class_code / 0x100 == BASE_CLASS_NETWORK ||
	       pci->class_code == CLASS_INFINIBAND_BUS;
}

bool pci_may_matter(const struct gputopo_pci *pci)
{
	return pci_is_vga(pci) || pci_is_accelerator(pci) || pci_is_nic(pci);
}
