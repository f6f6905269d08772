#include <gputopo.h>
#include <stdio.h>

int main(void)
{
    const struct gputopo_accel *accel;
    struct gputopo *context;

    if (gputopo_new(NULL, &context) < 0) {
        fprintf(stderr, "%s\n", gputopo_error_message());
        return 1;
    }
    gputopo_foreach (accel, gputopo_get_topology(context), accel)
        puts(gputopo_accel_get_id(accel));
    gputopo_free(context);
    return 0;
}
