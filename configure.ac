AC_PREREQ([2.69])
AC_INIT([gpu-topo], [0.3.0])
AC_CONFIG_SRCDIR([lib/include/gputopo.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIR([m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_USE_SYSTEM_EXTENSIONS
AC_SYS_LARGEFILE
AM_PROG_AR
LT_INIT([disable-static])
PKG_PROG_PKG_CONFIG
PKG_INSTALLDIR

PKG_CHECK_MODULES([LIBRARY], [libudev libdrm numa expat])
PKG_CHECK_MODULES([TOOL], [jansson >= 2.11 smartcols >= 2.32])
PKG_CHECK_MODULES([CHECK], [check >= 0.13], [have_check=yes], [have_check=no])
AM_CONDITIONAL([HAVE_CHECK], [test "$have_check" = yes])
# Only the headers are needed, since the interpreter gives an extension module its symbols.
PKG_CHECK_MODULES([PYTHON], [python3 >= 3.9], [have_python=yes], [have_python=no])
AM_CONDITIONAL([HAVE_PYTHON], [test "$have_python" = yes])
AC_SEARCH_LIBS([dlopen], [dl])
AC_CHECK_PROG([SCDOC], [scdoc], [scdoc])
# A tarball has them built.
AM_CONDITIONAL([HAVE_MANUALS], [test -n "$SCDOC" || test -f "$srcdir/man/gpu-topo.1"])

GPUTOPO_HEADER([cuda], [CUDA], [cudaTypedefs.h], [PFN_cuGraphInstantiateWithFlags_v11040], [CUDA 11.4])
GPUTOPO_HEADER([nvml], [NVML], [nvml.h], [nvmlIntNvLinkDeviceType_t], [CUDA 11.4])
GPUTOPO_HEADER([opencl], [OPENCL], [CL/cl.h], [cl_device_partition_property], [OpenCL 1.2])
GPUTOPO_HEADER([slurm], [SLURM], [slurm/spank.h], [spank_context_t], [Slurm 21.08])
GPUTOPO_WARNINGS
GPUTOPO_NO_FOLDING

AC_CONFIG_FILES([Makefile lib/gputopo.pc])
AC_OUTPUT

AC_MSG_RESULT([
  $PACKAGE_STRING
    prefix      $prefix
    cuda        $cuda_summary
    nvml        $nvml_summary
    opencl      $opencl_summary
    slurm       $slurm_summary
    tests       $have_check
])
