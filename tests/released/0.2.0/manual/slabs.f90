program slabs
  use, intrinsic :: iso_c_binding
  use gputopo
  implicit none

  integer, parameter :: n = 100
  integer(c_size_t), parameter :: element = c_sizeof(0.0_c_double)
  real(c_double), pointer :: u(:, :, :)
  type(c_ptr) :: context, gpu, queue, region, view, saving
  type(gputopo_box) :: whole, slab
  integer :: k

  call check(gputopo_new(c_null_ptr, context))
  call check(gputopo_bind_rank(context, 0, gpu))
  call check(gputopo_queue_new(gpu, 0, queue))
  call check(gputopo_region_new(context, n**3 * element, 0, region))
  call check(gputopo_region_set_shape(region, gputopo_shape_of([n, n, n], element, [n, n, 20])))

  whole = gputopo_box_of([1, 1, 1], [n, n, n])
  call check(gputopo_region_acquire_array(region, c_null_ptr, whole, GPUTOPO_WRITE, view, u))
  u = 1
  print '("the sum is ", i0)', nint(sum(u))
  call check(gputopo_view_release(view))

  call check(gputopo_region_checkpoint(region, "u.bin", 0, saving))
  do k = 1, n, 20
    slab = gputopo_box_of([1, 1, k], [n, n, k + 19], halo=[0, 0, 1])
    call check(gputopo_region_acquire_array(region, queue, slab, GPUTOPO_READ, view, u))
    ! u(:, :, k - 1:k + 20) is on the GPU, as far as the array goes. Launch a kernel here.
    call check(gputopo_view_release(view))
  end do
  call check(gputopo_checkpoint_free(saving))
  call gputopo_free(context)

contains

  subroutine check(status)
    integer(c_int), intent(in) :: status

    if (status < 0) error stop gputopo_error_message()
  end subroutine
end program
