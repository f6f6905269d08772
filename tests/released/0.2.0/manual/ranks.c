#include <err.h>
#include <gputopo.h>

static void check(int result)
{
	if (result < 0)
		errx(1, "%s", gputopo_error_message());
}

#include <stdio.h>

int main(void)
{
	const struct gputopo_binding *binding;
	struct gputopo_device *gpu;
	struct gputopo *context;

	check(gputopo_new(NULL, &context));
	check(gputopo_bind_rank(context, 0, &gpu));
	binding = gputopo_get_binding(context);
	printf("rank %d has %s and CPUs %s\n", gputopo_binding_get_rank(binding),
	       gputopo_device_get_id(gpu), gputopo_binding_get_cpus(binding));
	gputopo_free(context);
	return 0;
}
