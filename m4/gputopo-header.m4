# GPUTOPO_HEADER(name, NAME, header, type, version): finds a vendor's header, which must be new enough
# to have the type. The library itself is opened at run time. It looks in NAME_HOME, then where CUDA
# is, and defines HAVE_NAME, NAME_CPPFLAGS and name_summary.
AC_DEFUN([GPUTOPO_HEADER], [
AC_ARG_WITH([$1],
	[AS_HELP_STRING([--with-$1@<:@=DIR@:>@], [require $1, with $3 in DIR/include @<:@default: if found@:>@])],
	[], [with_$1=auto])
AC_ARG_VAR([$2_HOME], [where to look for include/$3])

have_$1=no
$2_CPPFLAGS=
AS_IF([test "$with_$1" != no], [
	AS_CASE([$with_$1],
		[yes|auto], [set -- "" "${$2_HOME}" "$CUDA_HOME" "$CUDA_PATH" /usr/local/cuda /opt/cuda],
		[set -- "$with_$1"])
	AC_MSG_CHECKING([for $3 of $5 or later])
	gputopo_cppflags=$CPPFLAGS
	for gputopo_dir; do
		gputopo_include=${gputopo_dir:+-isystem $gputopo_dir/include}
		CPPFLAGS="$gputopo_cppflags $gputopo_include"
		AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[#include <$3>]], [[return !sizeof($4);]])],
			[have_$1=yes $2_CPPFLAGS=$gputopo_include; break])
	done
	CPPFLAGS=$gputopo_cppflags
	AC_MSG_RESULT([$have_$1])
])

AS_IF([test "$have_$1" = yes], [
	AC_DEFINE([HAVE_$2], [1], [Define to build with $1.])
	$1_summary=yes
], [test "$with_$1" = no], [
	$1_summary="no: turned off"
], [test "$with_$1" = auto], [
	$1_summary="no: $3 was not found; see --with-$1"
], [
	AC_MSG_ERROR([$3 of $5 or later was not found; give --with-$1=DIR the folder above its include/])
])
AC_SUBST([$2_CPPFLAGS])
AM_CONDITIONAL([HAVE_$2], [test "$have_$1" = yes])
])
