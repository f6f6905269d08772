# Builds the examples against an installed libgputopo:
#   PKG_CONFIG_PATH=PREFIX/lib/pkgconfig make [fortran/field] [halo/halo]
CFLAGS ?= -O2
CXXFLAGS ?= -O2
FFLAGS ?= -O2
MPICC ?= mpicc
ifeq ($(origin FC),default)
FC = gfortran
endif

gputopo = $(shell pkg-config $(1) gputopo)
# With the run path, they find the library in any prefix.
flags = $(call gputopo,--cflags --libs) -Wl,-rpath,$(call gputopo,--variable=libdir) $(LDFLAGS)

.PHONY: all
all: kmeans/kmeans cxx/pinned-vector

# The assembler embeds the kernels. A fused multiply-add on one side only would round differently.
kmeans/kmeans: $(wildcard kmeans/*.[ch]) kmeans/kernel.ptx kmeans/kernel.cl
	$(CC) $(CFLAGS) -ffp-contract=off -DKERNELS='"kmeans/"' $(filter %.c,$^) $(flags) -ldl -o $@

cxx/pinned-vector: cxx/pinned-vector.cc
	$(CXX) -std=c++17 $(CXXFLAGS) $< $(flags) -o $@

fortran/field: fortran/field.f90
	$(FC) $(FFLAGS) $(call gputopo,--variable=fortran_source) $< $(flags) -o $@

halo/halo: halo/halo.c
	$(MPICC) $(CFLAGS) $< $(flags) -o $@
