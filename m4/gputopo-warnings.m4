# GPUTOPO_WARNINGS: flags that gcc 8 and clang both have. Operations in a table of functions take
# arguments that they do not all need, and tables leave fields at zero.
AC_DEFUN([GPUTOPO_WARNINGS], [
AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
WARNING_CFLAGS="-Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wformat=2 -Wundef -Wvla \
-Wcast-qual -Wwrite-strings -Wstrict-prototypes -Wmissing-prototypes -Wpointer-arith \
-Wno-unused-parameter -Wno-missing-field-initializers"
AS_IF([test "$enable_werror" = yes], [WARNING_CFLAGS="$WARNING_CFLAGS -Werror"])
AC_SUBST([WARNING_CFLAGS])
])
