/* SPDX-License-Identifier: MIT */
/* Finds the back end and the index behind each way of naming a device. */
#include <strings.h>

#include "lib/base/error.h"
#include "lib/base/thread.h"
#include "lib/context.h"
#include "lib/topology/classify.h"

static const struct backend *const backends[] = {
	&host_backend,
#ifdef HAVE_CUDA
	&cuda_backend,
#endif
};

const char *gputopo_backend_name(size_t index)
{
	return index < ARRAY_SIZE(backends) ? backends[index]->name : NULL;
}

static int start_backend(const char *name, const struct backend **backend, int *count)
{
	for (size_t i = 0; i < ARRAY_SIZE(backends); i++) {
		*backend = backends[i];
		if (strcasecmp(name, backends[i]->name) == 0)
			return backends[i]->count(count);
	}
	if (strcasecmp(name, "cuda") == 0)
		return error_set(-ENODEV,
				 "this build has no CUDA back end; configure it --with-cuda");
	return error_set(-EINVAL, "there is no back end \"%.64s\": use host or cuda", name);
}

static int check(const struct gputopo *context, const void *argument, const void *result)
{
	if (!context || !argument || !result)
		return error_set(-EINVAL, "an argument for opening a device is NULL");
	return fork_check(context->environment.generation);
}

int gputopo_device_open_index(struct gputopo *context, const char *backend, int index,
			      struct gputopo_device **device)
{
	const struct backend *chosen = &host_backend;
	int count = 0, r = check(context, backend, device);

	if (r == 0)
		r = start_backend(backend, &chosen, &count);
	if (r < 0)
		return r;
	if (index < 0 || index >= count)
		return error_set(-ENODEV, "there is no %s device %d: this process can see %d",
				 chosen->name, index, count);
	return context_open_device(context, chosen, index, device);
}

/* By address, since the runtime's order is neither PCI order nor the same in every process. */
static int open_card(struct gputopo *context, const struct gputopo_accel *accel,
		     struct gputopo_device **device)
{
	const struct backend *backend;
	int count, r = start_backend("cuda", &backend, &count);

	for (int index = 0; r == 0 && index < count; index++) {
		pci_address address;

		r = backend->locate(index, &address);
		if (r == 0 && address == accel->pci->address &&
		    (accel->partition < 0 ||
		     gputopo_accel_get_number(accel, GPUTOPO_FIELD_CUDA_INDEX) == index))
			return context_open_device(context, backend, index, device);
	}
	if (r == 0)
		return error_set(-ENODEV, "CUDA does not offer it to this process; check "
					  "CUDA_VISIBLE_DEVICES and the job's allocation");
	return r;
}

static bool is_other_vendors(const struct gputopo_pci *pci)
{
	return pci->vendor_id != PCI_VENDOR_NVIDIA && pci->vendor_id != UNKNOWN;
}

static int unusable(const struct gputopo_accel *accel, int failure, const char *advice)
{
	if (failure == -ENODEV && is_other_vendors(accel->pci))
		return error_set(failure, "%s at %s is not NVIDIA's, and no back end drives it%s",
				 accel->id, accel->pci->address_text, advice);
	return error_set(failure, "%s at %s cannot be used: %s%s", accel->id,
			 accel->pci->address_text, error_message(), advice);
}

int gputopo_device_open(struct gputopo *context, const struct gputopo_accel *accel,
			struct gputopo_device **device)
{
	int r = check(context, accel, device);

	if (r < 0)
		return r;
	if (accel->type == GPUTOPO_ACCEL_CPU)
		return context_open_device(context, &host_backend, 0, device);
	if (!accel->pci)
		return error_set(-ENODEV, "only OpenCL knows %s, and no back end drives it",
				 accel->id);
	r = open_card(context, accel, device);
	return r < 0 ? unusable(accel, r, "") : 0;
}

/* The card that a GPU job would be meant for: NVIDIA's first, and one for a screen last. */
static const struct gputopo_accel *likeliest_card(const struct gputopo_topology *topology)
{
	const struct gputopo_accel *accel, *best = NULL;

	vector_foreach (accel, &topology->accels) {
		if (!accel->pci)
			continue;
		if (!is_other_vendors(accel->pci))
			return accel;
		if (!best || pci_is_vga(best->pci))
			best = accel;
	}
	return best;
}

int gputopo_device_open_default(struct gputopo *context, struct gputopo_device **device)
{
	static const char advice[] = "; to use the CPU, set " SETTINGS_VARIABLE "=backend=host";
	const struct environment *environment;
	const struct gputopo_accel *card;
	int r = check(context, context, device);

	if (r < 0)
		return r;
	environment = &context->environment;
	if (environment->settings.backend == BACKEND_HOST)
		return context_open_device(context, &host_backend, 0, device);
	r = gputopo_device_open_index(context, "cuda", 0, device);
	if (r == 0 || environment->settings.backend == BACKEND_CUDA)
		return r;
	/* A driver that is broken suggests a GPU, even if a sandbox hides it. */
	if (r != -ENODEV)
		return error_set(r, "%s%s", error_message(), advice);

	card = likeliest_card(environment->topology);
	if (!card)
		log_info(&environment->log, "there is no GPU, so the CPU is the device");
	else if (is_other_vendors(card->pci) && pci_is_vga(card->pci))
		log_warning(&environment->log,
			    "no back end drives the display GPU %s, so the CPU "
			    "is the device",
			    card->id);
	else
		return unusable(card, r, advice);
	return context_open_device(context, &host_backend, 0, device);
}
