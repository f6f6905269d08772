# GPUTOPO_NO_FOLDING: gcc folds functions that have the same code, and one of them then has no
# address in the debug information, from which abi/dump reads its signature.
AC_DEFUN([GPUTOPO_NO_FOLDING], [
gputopo_saved_CFLAGS=$CFLAGS
CFLAGS="-Werror -fno-ipa-icf"
AC_COMPILE_IFELSE([AC_LANG_PROGRAM], [NO_FOLDING_CFLAGS=-fno-ipa-icf])
CFLAGS=$gputopo_saved_CFLAGS
AC_SUBST([NO_FOLDING_CFLAGS])
])
