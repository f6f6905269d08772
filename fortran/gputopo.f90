! SPDX-License-Identifier: MIT
!
! libgputopo for Fortran 2018: rank binding, pinned memory and copies. Compile this file with the
! program, and link with -lgputopo.
!
! Names, arguments and contracts are those of gputopo.h, except that:
!
!   - Every handle and address is a type(c_ptr), and NULL is c_null_ptr. Give an array, which must
!     be contiguous, as c_loc(array). Sizes and offsets are in bytes, and indices count from 0.
!   - Strings are Fortran's, and one that is unknown is empty.
!   - An out-parameter that may be NULL is optional.
module gputopo
  use, intrinsic :: iso_c_binding
  implicit none
  private

  public :: gputopo_version, gputopo_error_message
  public :: gputopo_config_new, gputopo_config_set, gputopo_config_free, gputopo_new, gputopo_free
  public :: gputopo_device_open_default, gputopo_device_open_index
  public :: gputopo_device_get_id, gputopo_device_get_backend, gputopo_device_get_index
  public :: gputopo_bind_rank, gputopo_get_binding
  public :: gputopo_binding_get_rank, gputopo_binding_get_ranks
  public :: gputopo_binding_get_cpus, gputopo_binding_get_numa_node
  public :: gputopo_queue_new, gputopo_queue_wrap_cuda, gputopo_queue_get_cuda
  public :: gputopo_queue_finish, gputopo_queue_free
  public :: gputopo_event_poll, gputopo_event_wait, gputopo_event_free
  public :: gputopo_host_alloc, gputopo_host_alloc_array, gputopo_host_alloc_on, gputopo_host_free
  public :: gputopo_host_pin, gputopo_host_unpin
  public :: gputopo_buffer_new, gputopo_buffer_wrap, gputopo_buffer_get_pointer, gputopo_buffer_free
  public :: gputopo_place_in, gputopo_place_at
  public :: gputopo_copy, gputopo_upload, gputopo_download, gputopo_copy_block

  integer(c_int), parameter, public :: GPUTOPO_STRICT = 1
  integer(c_int), parameter, public :: GPUTOPO_ZERO_COPY = 32
  integer(c_int), parameter, public :: GPUTOPO_STAGED = 64
  integer(c_int), parameter, public :: GPUTOPO_KIND_PINNED = 1
  integer(c_int), parameter, public :: GPUTOPO_KIND_WRITE_COMBINED = 2
  integer(c_int), parameter, public :: GPUTOPO_NODE_NEAR = -1
  integer(c_int), parameter, public :: GPUTOPO_NODE_INTERLEAVED = -2

  type, bind(c), public :: gputopo_place
    type(c_ptr) :: buffer, host
    integer(c_size_t) :: offset
  end type

  ! Its width runs along an array's first dimension, its rows the second, and its planes the third.
  type, bind(c), public :: gputopo_block
    integer(c_size_t) :: width, rows, planes
    integer(c_size_t) :: to_row_stride, to_plane_stride
    integer(c_size_t) :: from_row_stride, from_plane_stride
  end type

  ! gputopo_host_alloc_array(device, count, flags, array) points the array at that many pinned
  ! elements. Any shape can lie over it: field(0:n + 1, 0:m + 1) => array. Free it by c_loc(array).
  interface gputopo_host_alloc_array
    module procedure alloc_int32, alloc_int64, alloc_float, alloc_double
    module procedure alloc_float_complex, alloc_double_complex
  end interface

  ! The library's own functions. An out-parameter is inout, because a failure leaves it alone.
  interface
    integer(c_int) function gputopo_config_new(config) bind(c)
      import
      type(c_ptr), intent(inout) :: config
    end function

    subroutine gputopo_config_free(config) bind(c)
      import
      type(c_ptr), value :: config
    end subroutine

    integer(c_int) function gputopo_new(config, context) bind(c)
      import
      type(c_ptr), value :: config
      type(c_ptr), intent(inout) :: context
    end function

    subroutine gputopo_free(context) bind(c)
      import
      type(c_ptr), value :: context
    end subroutine

    integer(c_int) function gputopo_device_open_default(context, device) bind(c)
      import
      type(c_ptr), value :: context
      type(c_ptr), intent(inout) :: device
    end function

    integer(c_int) function gputopo_device_get_index(device) bind(c)
      import
      type(c_ptr), value :: device
    end function

    integer(c_int) function gputopo_bind_rank(context, flags, device) bind(c)
      import
      type(c_ptr), value :: context
      integer(c_int), value :: flags
      type(c_ptr), intent(inout), optional :: device
    end function

    type(c_ptr) function gputopo_get_binding(context) bind(c)
      import
      type(c_ptr), value :: context
    end function

    integer(c_int) function gputopo_binding_get_rank(binding) bind(c)
      import
      type(c_ptr), value :: binding
    end function

    integer(c_int) function gputopo_binding_get_ranks(binding) bind(c)
      import
      type(c_ptr), value :: binding
    end function

    integer(c_int) function gputopo_binding_get_numa_node(binding, index) bind(c)
      import
      type(c_ptr), value :: binding
      integer(c_size_t), value :: index
    end function

    integer(c_int) function gputopo_queue_new(device, flags, queue) bind(c)
      import
      type(c_ptr), value :: device
      integer(c_int), value :: flags
      type(c_ptr), intent(inout) :: queue
    end function

    integer(c_int) function gputopo_queue_wrap_cuda(device, stream, queue) bind(c)
      import
      type(c_ptr), value :: device, stream
      type(c_ptr), intent(inout) :: queue
    end function

    integer(c_int) function gputopo_queue_get_cuda(queue, stream) bind(c)
      import
      type(c_ptr), value :: queue
      type(c_ptr), intent(inout) :: stream
    end function

    integer(c_int) function gputopo_queue_finish(queue) bind(c)
      import
      type(c_ptr), value :: queue
    end function

    integer(c_int) function gputopo_queue_free(queue) bind(c)
      import
      type(c_ptr), value :: queue
    end function

    integer(c_int) function gputopo_event_poll(event) bind(c)
      import
      type(c_ptr), value :: event
    end function

    integer(c_int) function gputopo_event_wait(event) bind(c)
      import
      type(c_ptr), value :: event
    end function

    subroutine gputopo_event_free(event) bind(c)
      import
      type(c_ptr), value :: event
    end subroutine

    integer(c_int) function gputopo_host_alloc(device, size, flags, pointer) bind(c)
      import
      type(c_ptr), value :: device
      integer(c_size_t), value :: size
      integer(c_int), value :: flags
      type(c_ptr), intent(inout) :: pointer
    end function

    integer(c_int) function gputopo_host_alloc_on(device, kind, node, size, flags, pointer) bind(c)
      import
      type(c_ptr), value :: device
      integer(c_int), value :: kind, node, flags
      integer(c_size_t), value :: size
      type(c_ptr), intent(inout) :: pointer
    end function

    integer(c_int) function gputopo_host_free(device, pointer, last_use) bind(c)
      import
      type(c_ptr), value :: device, pointer, last_use
    end function

    integer(c_int) function gputopo_host_pin(device, pointer, size, flags) bind(c)
      import
      type(c_ptr), value :: device, pointer
      integer(c_size_t), value :: size
      integer(c_int), value :: flags
    end function

    integer(c_int) function gputopo_host_unpin(device, pointer, last_use) bind(c)
      import
      type(c_ptr), value :: device, pointer, last_use
    end function

    integer(c_int) function gputopo_buffer_new(queue, size, flags, buffer) bind(c)
      import
      type(c_ptr), value :: queue
      integer(c_size_t), value :: size
      integer(c_int), value :: flags
      type(c_ptr), intent(inout) :: buffer
    end function

    integer(c_int) function gputopo_buffer_wrap(device, pointer, size, buffer) bind(c)
      import
      type(c_ptr), value :: device, pointer
      integer(c_size_t), value :: size
      type(c_ptr), intent(inout) :: buffer
    end function

    type(c_ptr) function gputopo_buffer_get_pointer(buffer) bind(c)
      import
      type(c_ptr), value :: buffer
    end function

    integer(c_int) function gputopo_buffer_free(buffer, last_use) bind(c)
      import
      type(c_ptr), value :: buffer, last_use
    end function

    type(gputopo_place) function gputopo_place_in(buffer, offset) bind(c)
      import
      type(c_ptr), value :: buffer
      integer(c_size_t), value :: offset
    end function

    type(gputopo_place) function gputopo_place_at(host) bind(c)
      import
      type(c_ptr), value :: host
    end function

    integer(c_int) function gputopo_copy(queue, to, from, size, flags, event) bind(c)
      import
      type(c_ptr), value :: queue
      type(gputopo_place), value :: to, from
      integer(c_size_t), value :: size
      integer(c_int), value :: flags
      type(c_ptr), intent(inout), optional :: event
    end function

    integer(c_int) function gputopo_upload(queue, to, offset, from, size, flags, event) bind(c)
      import
      type(c_ptr), value :: queue, to, from
      integer(c_size_t), value :: offset, size
      integer(c_int), value :: flags
      type(c_ptr), intent(inout), optional :: event
    end function

    integer(c_int) function gputopo_download(queue, to, from, offset, size, flags, event) bind(c)
      import
      type(c_ptr), value :: queue, to, from
      integer(c_size_t), value :: offset, size
      integer(c_int), value :: flags
      type(c_ptr), intent(inout), optional :: event
    end function

    integer(c_int) function gputopo_copy_block(queue, to, from, block, flags, event) bind(c)
      import
      type(c_ptr), value :: queue
      type(gputopo_place), value :: to, from
      type(gputopo_block), intent(in) :: block
      integer(c_int), value :: flags
      type(c_ptr), intent(inout), optional :: event
    end function
  end interface

  ! Those that take or give a C string, which are wrapped below.
  interface
    type(c_ptr) function c_version() bind(c, name="gputopo_version")
      import
    end function

    type(c_ptr) function c_error_message() bind(c, name="gputopo_error_message")
      import
    end function

    integer(c_int) function c_config_set(config, key, value) bind(c, name="gputopo_config_set")
      import
      type(c_ptr), value :: config
      character(kind=c_char), intent(in) :: key(*), value(*)
    end function

    integer(c_int) function c_device_open_index(context, backend, index, device) &
        bind(c, name="gputopo_device_open_index")
      import
      type(c_ptr), value :: context
      character(kind=c_char), intent(in) :: backend(*)
      integer(c_int), value :: index
      type(c_ptr), intent(inout) :: device
    end function

    type(c_ptr) function c_device_get_id(device) bind(c, name="gputopo_device_get_id")
      import
      type(c_ptr), value :: device
    end function

    type(c_ptr) function c_device_get_backend(device) bind(c, name="gputopo_device_get_backend")
      import
      type(c_ptr), value :: device
    end function

    type(c_ptr) function c_binding_get_cpus(binding) bind(c, name="gputopo_binding_get_cpus")
      import
      type(c_ptr), value :: binding
    end function

    integer(c_size_t) function c_strlen(text) bind(c, name="strlen")
      import
      type(c_ptr), value :: text
    end function
  end interface

contains

  subroutine copy_text(address, text)
    type(c_ptr), intent(in) :: address
    character(:), allocatable, intent(out) :: text
    character(kind=c_char), pointer :: letters(:)

    text = ""
    if (.not. c_associated(address)) return
    call c_f_pointer(address, letters, [c_strlen(address)])
    text = transfer(letters, repeat(" ", size(letters)))
  end subroutine

  function gputopo_version() result(text)
    character(:), allocatable :: text

    call copy_text(c_version(), text)
  end function

  function gputopo_error_message() result(text)
    character(:), allocatable :: text

    call copy_text(c_error_message(), text)
  end function

  function gputopo_device_get_id(device) result(text)
    type(c_ptr), intent(in) :: device
    character(:), allocatable :: text

    call copy_text(c_device_get_id(device), text)
  end function

  function gputopo_device_get_backend(device) result(text)
    type(c_ptr), intent(in) :: device
    character(:), allocatable :: text

    call copy_text(c_device_get_backend(device), text)
  end function

  function gputopo_binding_get_cpus(binding) result(text)
    type(c_ptr), intent(in) :: binding
    character(:), allocatable :: text

    call copy_text(c_binding_get_cpus(binding), text)
  end function

  integer(c_int) function gputopo_config_set(config, key, value) result(status)
    type(c_ptr), intent(in) :: config
    character(*), intent(in) :: key, value

    status = c_config_set(config, trim(key)//c_null_char, trim(value)//c_null_char)
  end function

  integer(c_int) function gputopo_device_open_index(context, backend, index, device) result(status)
    type(c_ptr), intent(in) :: context
    character(*), intent(in) :: backend
    integer(c_int), intent(in) :: index
    type(c_ptr), intent(inout) :: device

    status = c_device_open_index(context, trim(backend)//c_null_char, index, device)
  end function

  ! A count that is negative or would overflow gives a size that the library refuses.
  integer(c_size_t) function bytes_of(count, element_bits) result(bytes)
    integer(c_size_t), intent(in) :: count
    integer, intent(in) :: element_bits
    integer(c_size_t) :: element

    element = int(element_bits / 8, c_size_t)
    bytes = max(0_c_size_t, min(count, huge(count) / element)) * element
  end function

  integer(c_int) function alloc_int32(device, count, flags, array) result(status)
    type(c_ptr), intent(in) :: device
    integer(c_size_t), intent(in) :: count
    integer(c_int), intent(in) :: flags
    integer(c_int32_t), pointer, contiguous, intent(inout) :: array(:)
    type(c_ptr) :: address

    status = gputopo_host_alloc(device, bytes_of(count, storage_size(array)), flags, address)
    if (status == 0) call c_f_pointer(address, array, [count])
  end function

  integer(c_int) function alloc_int64(device, count, flags, array) result(status)
    type(c_ptr), intent(in) :: device
    integer(c_size_t), intent(in) :: count
    integer(c_int), intent(in) :: flags
    integer(c_int64_t), pointer, contiguous, intent(inout) :: array(:)
    type(c_ptr) :: address

    status = gputopo_host_alloc(device, bytes_of(count, storage_size(array)), flags, address)
    if (status == 0) call c_f_pointer(address, array, [count])
  end function

  integer(c_int) function alloc_float(device, count, flags, array) result(status)
    type(c_ptr), intent(in) :: device
    integer(c_size_t), intent(in) :: count
    integer(c_int), intent(in) :: flags
    real(c_float), pointer, contiguous, intent(inout) :: array(:)
    type(c_ptr) :: address

    status = gputopo_host_alloc(device, bytes_of(count, storage_size(array)), flags, address)
    if (status == 0) call c_f_pointer(address, array, [count])
  end function

  integer(c_int) function alloc_double(device, count, flags, array) result(status)
    type(c_ptr), intent(in) :: device
    integer(c_size_t), intent(in) :: count
    integer(c_int), intent(in) :: flags
    real(c_double), pointer, contiguous, intent(inout) :: array(:)
    type(c_ptr) :: address

    status = gputopo_host_alloc(device, bytes_of(count, storage_size(array)), flags, address)
    if (status == 0) call c_f_pointer(address, array, [count])
  end function

  integer(c_int) function alloc_float_complex(device, count, flags, array) result(status)
    type(c_ptr), intent(in) :: device
    integer(c_size_t), intent(in) :: count
    integer(c_int), intent(in) :: flags
    complex(c_float_complex), pointer, contiguous, intent(inout) :: array(:)
    type(c_ptr) :: address

    status = gputopo_host_alloc(device, bytes_of(count, storage_size(array)), flags, address)
    if (status == 0) call c_f_pointer(address, array, [count])
  end function

  integer(c_int) function alloc_double_complex(device, count, flags, array) result(status)
    type(c_ptr), intent(in) :: device
    integer(c_size_t), intent(in) :: count
    integer(c_int), intent(in) :: flags
    complex(c_double_complex), pointer, contiguous, intent(inout) :: array(:)
    type(c_ptr) :: address

    status = gputopo_host_alloc(device, bytes_of(count, storage_size(array)), flags, address)
    if (status == 0) call c_f_pointer(address, array, [count])
  end function
end module
