ACLOCAL_AMFLAGS = -I m4

dependency_cppflags = $(CUDA_CPPFLAGS) $(NVML_CPPFLAGS) $(OPENCL_CPPFLAGS) \
	$(patsubst -I%,-isystem %,$(LIBRARY_CFLAGS) $(TOOL_CFLAGS) $(CHECK_CFLAGS))
AM_CPPFLAGS = -include $(top_builddir)/config.h -I$(top_srcdir) -I$(top_srcdir)/lib/include \
	-DSYSCONFDIR='"$(sysconfdir)"' $(dependency_cppflags)
AM_CFLAGS = -std=c11 -pthread -fvisibility=hidden -ffunction-sections $(WARNING_CFLAGS)
AM_LDFLAGS = -pthread -Wl,--as-needed -Wl,--gc-sections

# Every layer of the library, with nothing hidden, so that the tests can reach inside.
noinst_LTLIBRARIES = liblayers.la
liblayers_la_SOURCES =
liblayers_la_LIBADD = $(LIBRARY_LIBS)

EXTRA_DIST = LICENSE README.md dev docs

include lib/base/Makemodule.am
include lib/topology/Makemodule.am
include sysfs-probe/Makemodule.am
include udev/Makemodule.am
include lib/import/Makemodule.am
include backends/Makemodule.am
include lib/device/Makemodule.am
include lib/memory/Makemodule.am
include lib/transfer/Makemodule.am
include lib/prefetch/Makemodule.am
include lib/Makemodule.am
include tools/Makemodule.am
include examples/Makemodule.am
include man/Makemodule.am
include tests/Makemodule.am

.PHONY: print-lint-flags
print-lint-flags:
	@echo -std=c11 -include $(abs_top_builddir)/config.h -I$(abs_top_srcdir) \
		-I$(abs_top_srcdir)/lib/include '-DSYSCONFDIR="/etc"' $(dependency_cppflags)
