ACLOCAL_AMFLAGS = -I m4

dependency_cppflags = $(CUDA_CPPFLAGS) $(NVML_CPPFLAGS) $(OPENCL_CPPFLAGS) \
	$(patsubst -I%,-isystem %,$(LIBRARY_CFLAGS) $(TOOL_CFLAGS) $(CHECK_CFLAGS))
python_cppflags = $(patsubst -I%,-isystem %,$(PYTHON_CFLAGS))
AM_CPPFLAGS = -include $(top_builddir)/config.h -I$(top_srcdir) -I$(top_srcdir)/lib/include \
	-DSYSCONFDIR='"$(sysconfdir)"' -DEXEC_PREFIX='"$(exec_prefix)"' -DLIBDIR='"$(libdir)"' \
	-DPKGDATADIR='"$(pkgdatadir)"' \
	-DSOURCE_FOLDER='"$(top_srcdir)"' $(dependency_cppflags)
AM_CFLAGS = -std=c11 -pthread -fvisibility=hidden -ffunction-sections $(NO_FOLDING_CFLAGS) $(WARNING_CFLAGS)
AM_LDFLAGS = -pthread -Wl,--as-needed -Wl,--gc-sections

# Every layer of the library, with nothing hidden, so that the tests can reach inside.
noinst_LTLIBRARIES = liblayers.la
liblayers_la_SOURCES =
liblayers_la_LIBADD = $(LIBRARY_LIBS)

EXTRA_DIST = LICENSE dev
dist_doc_DATA = NEWS.md README.md
guidesdir = $(docdir)/docs
dist_guides_DATA = \
	docs/accelerate.md \
	docs/administration.md \
	docs/applications.md \
	docs/architecture.md \
	docs/checkpoints.md \
	docs/dgx-a100.svg \
	docs/health.md \
	docs/jobs.md \
	docs/languages.md \
	docs/performance.md \
	docs/models.md \
	docs/offloading.md \
	docs/python.md \
	docs/training-checkpoints.md \
	docs/records.md \
	docs/regions.md \
	docs/sleep.md \
	docs/sleeping-programs.md \
	docs/testing.md

include lib/base/Makemodule.am
include lib/map/topology/Makemodule.am
include lib/map/cluster/Makemodule.am
include sysfs-probe/Makemodule.am
include udev/Makemodule.am
include lib/map/import/Makemodule.am
include backends/Makemodule.am
include lib/map/discovery/Makemodule.am
include lib/map/binding/Makemodule.am
include lib/mover/device/Makemodule.am
include lib/mover/memory/Makemodule.am
include lib/mover/file/Makemodule.am
include lib/mover/commit/Makemodule.am
include lib/mover/transfer/Makemodule.am
include lib/mover/predict/Makemodule.am
include lib/mover/box/Makemodule.am
include lib/mover/chunk/Makemodule.am
include lib/mover/region/Makemodule.am
include lib/context/Makemodule.am
include lib/checkpoint/Makemodule.am
include lib/Makemodule.am
include preload/Makemodule.am
include tools/Makemodule.am
include abi/Makemodule.am
include man/Makemodule.am
include tests/Makemodule.am
# These add tests of their own.
include tests/preload/Makemodule.am
include examples/Makemodule.am
include cxx/Makemodule.am
include fortran/Makemodule.am
include python/Makemodule.am
include slurm/Makemodule.am
include tests/map/Makemodule.am
include tests/health/Makemodule.am
include tests/records/Makemodule.am
include tests/checkpoint/Makemodule.am
include packaging/Makemodule.am

nobase_dist_doc_DATA += examples/hdf5/dataset.c
include_HEADERS += cxx/gputopo-allocators.hpp cxx/gputopo-checkpoint.hpp cxx/gputopo-kokkos.hpp \
	cxx/gputopo-rmm.hpp cxx/gputopo-thrust.hpp fortran/gputopo_checkpoint.f90

EXTRA_DIST += backends/cuda/kernels.cu backends/cuda/kernels.ptx tools/bench/kernels.cu tools/bench/kernels.ptx
tools/bench/vendor-cuda.lo: tools/bench/kernels.ptx
EXTRA_DIST += backends/cuda/packing.cu backends/cuda/packing.ptx
backends/cuda/launch.lo: backends/cuda/kernels.ptx backends/cuda/packing.ptx

# $(call make_ptx,KERNEL,HEADERS,FLAGS): the first line lets a test tell that it is as new as its sources.
make_ptx = cd $(top_srcdir) && { echo "// from $$(cat $(1).cu $(2) | cksum)" && \
	clang --cuda-device-only --cuda-gpu-arch=sm_50 --cuda-path=/nonexistent -nocudainc -nocudalib \
	-ffp-contract=off -fno-unroll-loops -O2 $(3) -I. -Ilib/include -S $(1).cu -o -; } >$(1).new && mv $(1).new $(1).ptx

packing_headers = $(addprefix backends/,batch.h hash.h packing.h row-codec.h tile-codec.h tile-hash.h warp.h)

# A warp's synchronising operations came with PTX 6.0, in CUDA 9.
.PHONY: ptx
ptx:
	$(call make_ptx,backends/cuda/packing,$(packing_headers),-Xclang -target-feature -Xclang +ptx60)
	$(call make_ptx,backends/cuda/kernels,backends/batch.h)
	$(call make_ptx,tools/bench/kernels,tools/bench/gather.h)
	$(call make_ptx,examples/kmeans/kernel,examples/kmeans/points.h)

.PHONY: print-lint-flags
print-lint-flags:
	@echo -std=c11 -include $(abs_top_builddir)/config.h -I$(abs_top_srcdir) \
		-I$(abs_top_srcdir)/lib/include '-DSYSCONFDIR="/etc"' '-DEXEC_PREFIX="/usr"' \
		'-DPKGDATADIR="/usr/share/gpu-topo"' \
		'-DLIBDIR="/usr/lib"' '-DSOURCE_FOLDER="."' $(dependency_cppflags) \
		$(python_cppflags) $(SLURM_CPPFLAGS) $(slurm_paths)
