! SPDX-License-Identifier: MIT
!
! Checkpoints of the arrays of many ranks, for Fortran 2018. Compile this file after gputopo.f90.
! The contracts are those of gputopo-checkpoint.h, and the conventions those of the module gputopo.
! gputopo_array_of() describes a box as Fortran would: in its order, and by bounds that count from 1.
module gputopo_checkpoint
  use, intrinsic :: iso_c_binding
  use gputopo, only: gputopo_place, GPUTOPO_ORDER_FORTRAN
  implicit none
  private

  public :: gputopo_array_of, gputopo_checkpoint_begin, gputopo_checkpoint_add
  public :: gputopo_checkpoint_set_budget, gputopo_checkpoint_start, gputopo_checkpoint_commit
  public :: gputopo_checkpoint_prune, gputopo_checkpoint_find, gputopo_checkpoint_trim
  public :: gputopo_restore_open, gputopo_restore_read, gputopo_restore_free
  public :: gputopo_checkpoint_get_spare_memory, gputopo_region_set_type

  integer, parameter :: DIMENSIONS_MAX = 12

  type, bind(c) :: c_array
    type(c_ptr) :: name = c_null_ptr, type = c_null_ptr
    integer(c_size_t) :: element_size = 0
    integer(c_int) :: dimensions = 0, order = GPUTOPO_ORDER_FORTRAN
    integer(c_size_t), dimension(DIMENSIONS_MAX) :: extent = 0, start = 0, count = 0
    type(c_ptr) :: region = c_null_ptr
    type(gputopo_place) :: memory = gputopo_place(c_null_ptr, c_null_ptr, 0)
    integer(c_size_t), dimension(DIMENSIONS_MAX) :: local_extent = 0, local_start = 0
  end type

  type, public :: gputopo_array
    private
    character(:, c_char), allocatable :: name, type
    type(c_array) :: plain
  end type

  interface
    integer(c_int) function gputopo_checkpoint_set_budget(checkpoint, device, bytes) bind(c)
      import
      type(c_ptr), value :: checkpoint, device
      integer(c_size_t), value :: bytes
    end function

    integer(c_int) function gputopo_checkpoint_get_spare_memory(device, needed, bytes) bind(c)
      import
      type(c_ptr), value :: device
      integer(c_size_t), value :: needed
      integer(c_size_t), intent(out) :: bytes
    end function

    integer(c_int) function gputopo_checkpoint_start(checkpoint, queue, flags, event) bind(c)
      import
      type(c_ptr), value :: checkpoint, queue
      integer(c_int), value :: flags
      type(c_ptr), intent(inout), optional :: event
    end function

    integer(c_int) function gputopo_checkpoint_commit(checkpoint) bind(c)
      import
      type(c_ptr), value :: checkpoint
    end function

    integer(c_int) function gputopo_checkpoint_trim(context) bind(c)
      import
      type(c_ptr), value :: context
    end function

    subroutine gputopo_restore_free(restore) bind(c)
      import
      type(c_ptr), value :: restore
    end subroutine

    integer(c_int) function c_begin(context, folder, step, rank, ranks, checkpoint) &
        bind(c, name="gputopo_checkpoint_begin")
      import
      type(c_ptr), value :: context
      character(kind=c_char), intent(in) :: folder(*)
      integer(c_int64_t), value :: step
      integer(c_int), value :: rank, ranks
      type(c_ptr), intent(inout) :: checkpoint
    end function

    integer(c_int64_t) function c_add(checkpoint, array, flags) bind(c, name="gputopo_checkpoint_add")
      import
      type(c_ptr), value :: checkpoint
      type(c_array), intent(in) :: array
      integer(c_int), value :: flags
    end function

    integer(c_int) function c_prune(context, folder, step, keep) bind(c, name="gputopo_checkpoint_prune")
      import
      type(c_ptr), value :: context
      character(kind=c_char), intent(in) :: folder(*)
      integer(c_int64_t), value :: step
      integer(c_size_t), value :: keep
    end function

    integer(c_int64_t) function c_find(context, folder, step, flags) &
        bind(c, name="gputopo_checkpoint_find")
      import
      type(c_ptr), value :: context
      character(kind=c_char), intent(in) :: folder(*)
      integer(c_int64_t), value :: step
      integer(c_int), value :: flags
    end function

    integer(c_int) function c_open(context, folder, step, restore) bind(c, name="gputopo_restore_open")
      import
      type(c_ptr), value :: context
      character(kind=c_char), intent(in) :: folder(*)
      integer(c_int64_t), value :: step
      type(c_ptr), intent(inout) :: restore
    end function

    integer(c_int) function c_read(restore, queue, arrays, count, flags) &
        bind(c, name="gputopo_restore_read")
      import
      type(c_ptr), value :: restore, queue
      type(c_array), intent(in) :: arrays(*)
      integer(c_size_t), value :: count
      integer(c_int), value :: flags
    end function

    integer(c_int) function c_set_type(region, type) bind(c, name="gputopo_region_set_type")
      import
      type(c_ptr), value :: region
      character(kind=c_char), intent(in) :: type(*)
    end function
  end interface

contains

  pure function padded(values) result(all)
    class(*), intent(in) :: values(:)
    integer(c_size_t) :: all(DIMENSIONS_MAX)
    integer :: n

    n = min(size(values), DIMENSIONS_MAX)
    all = 0
    select type (values)
    type is (integer(c_int32_t))
      all(:n) = values(:n)
    type is (integer(c_int64_t))
      all(:n) = values(:n)
    end select
  end function

  pure logical function is_bad(values, dimensions)
    class(*), intent(in), optional :: values(:)
    integer, intent(in) :: dimensions

    is_bad = .false.
    if (.not. present(values)) return
    select type (values)
    type is (integer(c_int32_t))
    type is (integer(c_int64_t))
    class default
      is_bad = .true.
    end select
    is_bad = is_bad .or. size(values) /= dimensions
  end function

  pure function from_zero(lower) result(start)
    class(*), intent(in) :: lower(:)
    integer(c_size_t) :: start(DIMENSIONS_MAX)
    integer :: i

    start = padded(lower) - [(merge(1, 0, i <= size(lower)), i=1, DIMENSIONS_MAX)]
  end function

  ! The box goes from lower to upper in the global array. Its local array is the region or the
  ! memory. With ghost cells, that has the local extent, and the box starts at local_lower in it.
  ! The extents and bounds are integers of 32 or 64 bits.
  type(gputopo_array) function gputopo_array_of(name, type, element_size, extent, lower, upper, &
                                                region, memory, local_extent, local_lower) result(made)
    character(*), intent(in) :: name, type
    integer(c_size_t), intent(in) :: element_size
    class(*), intent(in) :: extent(:), lower(:), upper(:)
    type(c_ptr), intent(in), optional :: region
    type(gputopo_place), intent(in), optional :: memory
    class(*), intent(in), optional :: local_extent(:), local_lower(:)
    integer :: n

    made%name = trim(name)//c_null_char
    made%type = trim(type)//c_null_char
    made%plain%element_size = element_size
    made%plain%dimensions = size(extent, kind=c_int)
    made%plain%extent = padded(extent)
    made%plain%start = from_zero(lower)
    made%plain%count = max(padded(upper) - made%plain%start, 0_c_size_t)
    if (present(region)) made%plain%region = region
    if (present(memory)) made%plain%memory = memory
    if (present(local_extent)) made%plain%local_extent = padded(local_extent)
    if (present(local_lower)) made%plain%local_start = from_zero(local_lower)
    n = size(extent)
    if (any([is_bad(extent, n), is_bad(lower, n), is_bad(upper, n), is_bad(local_extent, n), &
             is_bad(local_lower, n)])) then
      ! This function has no status, so the call that gets the array refuses it, and quotes its name.
      made%name = trim(name)//" (its extents and bounds must be equally many integers)"//c_null_char
      made%plain%dimensions = -1
    end if
  end function

  type(c_array) function to_c(array) result(plain)
    type(gputopo_array), intent(in), target :: array

    plain = array%plain
    if (allocated(array%name)) plain%name = c_loc(array%name)
    if (allocated(array%type)) plain%type = c_loc(array%type)
  end function

  integer(c_int) function gputopo_checkpoint_begin(context, folder, step, rank, ranks, checkpoint) &
      result(status)
    type(c_ptr), intent(in) :: context
    character(*), intent(in) :: folder
    integer(c_int64_t), intent(in) :: step
    integer(c_int), intent(in) :: rank, ranks
    type(c_ptr), intent(inout) :: checkpoint

    status = c_begin(context, trim(folder)//c_null_char, step, rank, ranks, checkpoint)
  end function

  ! It returns 0 in place of the box's offset.
  integer(c_int) function gputopo_checkpoint_add(checkpoint, array, flags) result(status)
    type(c_ptr), intent(in) :: checkpoint
    type(gputopo_array), intent(in), target :: array
    integer(c_int), intent(in) :: flags

    status = int(min(c_add(checkpoint, to_c(array), flags), 0_c_int64_t), c_int)
  end function

  integer(c_int) function gputopo_checkpoint_prune(context, folder, step, keep) result(status)
    type(c_ptr), intent(in) :: context
    character(*), intent(in) :: folder
    integer(c_int64_t), intent(in) :: step
    integer(c_size_t), intent(in) :: keep

    status = c_prune(context, trim(folder)//c_null_char, step, keep)
  end function

  integer(c_int64_t) function gputopo_checkpoint_find(context, folder, step, flags) result(found)
    type(c_ptr), intent(in) :: context
    character(*), intent(in) :: folder
    integer(c_int64_t), intent(in) :: step
    integer(c_int), intent(in) :: flags

    found = c_find(context, trim(folder)//c_null_char, step, flags)
  end function

  integer(c_int) function gputopo_restore_open(context, folder, step, restore) result(status)
    type(c_ptr), intent(in) :: context
    character(*), intent(in) :: folder
    integer(c_int64_t), intent(in) :: step
    type(c_ptr), intent(inout) :: restore

    status = c_open(context, trim(folder)//c_null_char, step, restore)
  end function

  ! It takes no count.
  integer(c_int) function gputopo_restore_read(restore, queue, arrays, flags) result(status)
    type(c_ptr), intent(in) :: restore, queue
    type(gputopo_array), intent(in), target :: arrays(:)
    integer(c_int), intent(in) :: flags
    integer :: i

    status = c_read(restore, queue, [(to_c(arrays(i)), i=1, size(arrays))], &
                    size(arrays, kind=c_size_t), flags)
  end function

  integer(c_int) function gputopo_region_set_type(region, type) result(status)
    type(c_ptr), intent(in) :: region
    character(*), intent(in) :: type

    status = c_set_type(region, trim(type)//c_null_char)
  end function
end module
