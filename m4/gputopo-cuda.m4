# GPUTOPO_CUDA: finds the driver API's headers. The driver itself is opened at run time.
AC_DEFUN([GPUTOPO_CUDA], [
AC_ARG_WITH([cuda],
	[AS_HELP_STRING([--with-cuda@<:@=DIR@:>@],
		[require the CUDA back end, with its headers in DIR/include @<:@default: if found@:>@])],
	[], [with_cuda=auto])

have_cuda=no
CUDA_CPPFLAGS=
AS_IF([test "$with_cuda" != no], [
	AS_CASE([$with_cuda],
		[yes|auto], [set -- "" "$CUDA_HOME" "$CUDA_PATH" /usr/local/cuda /opt/cuda],
		[set -- "$with_cuda"])
	AC_MSG_CHECKING([for the headers of CUDA 11.4 or later])
	gputopo_cppflags=$CPPFLAGS
	for gputopo_dir; do
		gputopo_include=${gputopo_dir:+-isystem $gputopo_dir/include}
		CPPFLAGS="$gputopo_cppflags $gputopo_include"
		AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[#include <cudaTypedefs.h>]],
				[[PFN_cuGraphInstantiateWithFlags_v11040 newest = 0; (void)newest;]])],
			[have_cuda=yes CUDA_CPPFLAGS=$gputopo_include; break])
	done
	CPPFLAGS=$gputopo_cppflags
	AC_MSG_RESULT([$have_cuda])
])

AS_IF([test "$have_cuda" = yes], [
	AC_DEFINE([HAVE_CUDA], [1], [Define to build the CUDA back end.])
	cuda_summary=", cuda"
], [test "$with_cuda" = no], [
	cuda_summary=" (no cuda: turned off)"
], [test "$with_cuda" = auto], [
	cuda_summary=" (no cuda: its headers were not found; see --with-cuda)"
], [
	AC_MSG_ERROR([cudaTypedefs.h of CUDA 11.4 or later was not found; give --with-cuda=DIR the folder above its include/])
])
AC_SUBST([CUDA_CPPFLAGS])
AM_CONDITIONAL([HAVE_CUDA], [test "$have_cuda" = yes])
])
