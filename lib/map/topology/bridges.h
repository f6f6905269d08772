/* SPDX-License-Identifier: MIT */
/* What the bridges of a PCI tree are, and what their links carry. */
#pragma once

#include "lib/map/topology/topology.h"

#define PCI_SPEED_MAX 4096000
#define PCI_WIDTH_MAX 32

/* By position, since a port's type cannot be read without root. The tree must be pruned. */
void bridges_assign_roles(struct gputopo_topology *topology);

/* Marks the functions that may sit below bridges that the source does not show. Before pruning. */
void bridges_mark_hidden(struct gputopo_topology *topology);

/* Notes what Linux allows a host bridge with these ids. */
void bridges_note_host_bridge(struct gputopo_topology *topology, int vendor, int device);

/* Reads "16.0 GT/s PCIe" in megatransfers a second; else UNKNOWN. */
int pci_speed_parse(const char *text);

/* Whether the function is the lower end of a real link. */
bool pci_has_uplink(const struct gputopo_pci *pci);

/* Of that link, with a maximum no higher than the port's. */
int pci_link_in_slot(const struct gputopo_pci *pci, enum gputopo_link_property property);

/* An idle link drops its speed, and returns to this one. */
int pci_busy_speed(const struct gputopo_pci *pci);

/* It keeps its width, but for some of AMD's cards. */
bool pci_link_may_be_asleep(const struct gputopo_pci *pci);

/* Of that link in one direction, at the speed that it returns to when it is busy; or UNKNOWN. */
int64_t pci_bytes_per_second(const struct gputopo_pci *pci);

bool pci_redirects(const struct gputopo_pci *pci);

/* Of one NVLink in one direction, for a GPU of this compute capability times ten. */
int64_t nvlink_bytes_per_second(int sm);
