! SPDX-License-Identifier: MIT
! Two ranks save a grid without its ghosts, and one restores a row of it, through the Fortran module.
program calls
  use, intrinsic :: iso_c_binding
  use gputopo
  use gputopo_checkpoint
  implicit none
  integer(c_int64_t), parameter :: step = 5
  real(c_double), target :: local(4, 3), row(4)
  type(c_ptr) :: context, checkpoint, restore, region
  type(gputopo_array) :: wanted(1)
  integer :: rank, i

  call check(gputopo_new(c_null_ptr, context))
  do rank = 1, 0, -1
    local = reshape([(real(100 * rank + i, c_double), i=0, 11)], shape(local))
    call check(gputopo_checkpoint_begin(context, "from-fortran ", step, rank, 2, checkpoint))
    call check(gputopo_checkpoint_set_budget(checkpoint, c_null_ptr, 0_c_size_t))
    call check(gputopo_checkpoint_add(checkpoint, gputopo_array_of( &
      "u", "float64", c_sizeof(row(1)), [2, 4], [1, 2 * rank + 1], [2, 2 * rank + 2], &
      memory=gputopo_place_at(c_loc(local)), local_extent=shape(local), local_lower=[2, 2]), 0))
    call check(gputopo_checkpoint_start(checkpoint, c_null_ptr, 0))
    if (rank == 0) call check(gputopo_checkpoint_commit(checkpoint))
    call check(gputopo_checkpoint_free(checkpoint))
  end do
  call check(gputopo_checkpoint_prune(context, "from-fortran", step, 1_c_size_t))
  call check(gputopo_checkpoint_trim(context))

  call check(gputopo_restore_open(context, "from-fortran", &
                                  gputopo_checkpoint_find(context, "from-fortran", huge(step), 0), restore))
  call check(gputopo_region_wrap(context, c_loc(row), c_sizeof(row), GPUTOPO_WRITE, region))
  call check(gputopo_region_set_type(region, "float64"))
  wanted(1) = gputopo_array_of("u", "float64", c_sizeof(row(1)), [2, 4], [2], [2], region=region)
  if (gputopo_restore_read(restore, c_null_ptr, wanted, 0) >= 0) error stop "short bounds passed"
  if (index(gputopo_error_message(), "equally many") == 0) error stop "the cause is not named"
  wanted(1) = gputopo_array_of("u", "float64", c_sizeof(row(1)), [2_c_int64_t, 4_c_int64_t], [2, 1], &
                               [2, 4], region=region)
  call check(gputopo_restore_read(restore, c_null_ptr, wanted, 0))
  call check(gputopo_region_free(region))
  call gputopo_restore_free(restore)
  call gputopo_free(context)
  print '(*(i0, :, " "))', nint(row)

contains

  subroutine check(status)
    integer(c_int), intent(in) :: status

    if (status >= 0) return
    print '(a)', gputopo_error_message()
    error stop
  end subroutine
end program
