! SPDX-License-Identifier: MIT
! Calls the module's functions for memory, copies and files on the default device, in the current
! folder, and checks what they did.
program calls
  use, intrinsic :: iso_c_binding
  use gputopo
  use expectations
  implicit none

  integer(c_size_t), parameter :: zero = 0, n = 1000, bytes = 4 * n
  type(c_ptr) :: context, device, queue

  call settings_and_errors_are_strings()
  call the_rank_is_bound()
  call arrays_have_their_size_and_are_refused_without_one()
  call arrays_have_their_bounds()
  call copies_keep_their_offsets()
  call a_block_takes_a_face()
  call files_are_fortran_streams()
  call groups_sleep_and_swap()
  call expect(gputopo_queue_free(queue) == 0, "queue_free")
  call gputopo_free(context)

contains

  subroutine settings_and_errors_are_strings()
    type(c_ptr) :: config

    print '(a)', gputopo_version()
    call expect(gputopo_config_new(config) == 0, "config_new")
    call expect(gputopo_config_set(config, "speed", "11") < 0, "an unknown key")
    call expect(index(gputopo_error_message(), "speed") > 0, "its message")
    call expect(index(gputopo_error_message(), c_null_char) == 0, "the message's end")
    call expect(gputopo_config_set(config, "pinned-max   ", "64M  ") == 0, "padded strings")
    call expect(gputopo_new(config, context) == 0, "new")
    call gputopo_config_free(config)
  end subroutine

  subroutine the_rank_is_bound()
    type(c_ptr) :: binding, again, stream

    call expect(.not. c_associated(gputopo_get_binding(context)), "the binding before")
    call expect(gputopo_bind_rank(context, 0) == 0, "bind_rank without a device")
    call expect(gputopo_bind_rank(context, 0, device) == 0, "bind_rank")
    binding = gputopo_get_binding(context)
    print '(i0, " of ", i0, " on ", a, " by ", a)', gputopo_binding_get_rank(binding), &
      gputopo_binding_get_ranks(binding), gputopo_device_get_id(device), &
      gputopo_device_get_backend(device)
    call expect(scan(gputopo_binding_get_cpus(binding), "0123456789") == 1, "the CPUs")
    call expect(gputopo_binding_get_numa_node(binding, n) < 0, "a node past the last")
    call expect(gputopo_device_open_default(context, again) == 0, "device_open_default")
    call expect(gputopo_device_open_index(context, gputopo_device_get_backend(device), &
                                          gputopo_device_get_index(device), again) == 0, "opening")
    call expect(c_associated(again, device), "the device by its index")

    call expect(gputopo_queue_new(device, 0, queue) == 0, "queue_new")
    if (gputopo_device_get_backend(device) /= "cuda") return
    call expect(gputopo_queue_get_cuda(queue, stream) == 0, "queue_get_cuda")
    call expect(gputopo_queue_wrap_cuda(device, stream, again) == 0, "queue_wrap_cuda")
    call expect(gputopo_queue_free(again) == 0, "freeing the wrapped queue")
  end subroutine

  ! The library refuses to pin what it has handed out, which shows how far that reaches.
  subroutine expect_ours(first, last, count)
    type(c_ptr), intent(in) :: first, last
    integer, intent(in) :: count

    call expect(int(count, c_size_t) == n, "the array's size")
    call expect(gputopo_host_pin(device, last, 1_c_size_t, 0) < 0, "the last element")
    call expect(gputopo_host_free(device, first, queue) == 0, "host_free")
  end subroutine

  subroutine arrays_have_their_size_and_are_refused_without_one()
    integer(c_int32_t), pointer, contiguous :: i4(:)
    integer(c_int64_t), pointer, contiguous :: i8(:)
    real(c_float), pointer, contiguous :: r4(:)
    real(c_double), pointer, contiguous :: r8(:)
    complex(c_float_complex), pointer, contiguous :: z4(:)
    complex(c_double_complex), pointer, contiguous :: z8(:)

    call expect(gputopo_host_alloc_array(device, n, 0, i4) == 0, "int32")
    call expect_ours(c_loc(i4), c_loc(i4(n)), size(i4))
    call expect(gputopo_host_alloc_array(device, n, 0, i8) == 0, "int64")
    call expect_ours(c_loc(i8), c_loc(i8(n)), size(i8))
    call expect(gputopo_host_alloc_array(device, n, 0, r4) == 0, "float")
    call expect_ours(c_loc(r4), c_loc(r4(n)), size(r4))
    call expect(gputopo_host_alloc_array(device, n, 0, r8) == 0, "double")
    call expect_ours(c_loc(r8), c_loc(r8(n)), size(r8))
    call expect(gputopo_host_alloc_array(device, n, 0, z4) == 0, "float complex")
    call expect_ours(c_loc(z4), c_loc(z4(n)), size(z4))
    call expect(gputopo_host_alloc_array(device, n, 0, z8) == 0, "double complex")
    call expect_ours(c_loc(z8), c_loc(z8(n)), size(z8))

    nullify (z8)
    call expect(gputopo_host_alloc_array(device, -n, 0, z8) < 0, "a negative count")
    call expect(gputopo_host_alloc_array(device, 2_c_size_t**60 + 1, 0, z8) < 0, "an overflow")
    call expect(gputopo_host_alloc_array(device, 2_c_size_t**23, GPUTOPO_STRICT, z8) < 0, "128 MiB")
    call expect(index(gputopo_error_message(), "pinned-max") > 0, "the limit's name")
    call expect(.not. associated(z8), "the array after a failure")
  end subroutine

  subroutine arrays_have_their_bounds()
    integer(c_int64_t), pointer, contiguous :: line(:)
    real(c_double), pointer, contiguous :: cube(:, :, :)
    complex(c_float_complex), pointer, contiguous :: many(:, :, :, :, :, :, :)

    call expect(gputopo_host_alloc_array(device, [1000], 0, line) == 0, "rank 1")
    call expect_ours(c_loc(line), c_loc(line(1000)), size(line))
    call expect(gputopo_host_alloc_array(device, [4, 7, 29], 0, cube, [0, -2, 10]) == 0, "rank 3")
    call expect(all([lbound(cube), ubound(cube)] == [0, -2, 10, 4, 7, 29]), "its bounds")
    call expect_ours(c_loc(cube), c_loc(cube(4, 7, 29)), size(cube))
    call expect(gputopo_host_alloc_array(device, [2, 5, 1, 2, 5, 2, 5], 0, many) == 0, "rank 7")
    call expect(all(ubound(many) == [2, 5, 1, 2, 5, 2, 5]), "its bounds")
    call expect_ours(c_loc(many), c_loc(many(2, 5, 1, 2, 5, 2, 5)), size(many))

    nullify (cube)
    call expect(gputopo_host_alloc_array(device, [-2, -2, 2], 0, cube) < 0, "negative extents")
    call expect(gputopo_host_alloc_array(device, [2**30, 2**30, 17], 0, cube) < 0, "an overflow")
    call expect(.not. associated(cube), "the array after a failure")
  end subroutine

  subroutine copies_keep_their_offsets()
    integer(c_int32_t), allocatable, target :: from(:)
    integer(c_int32_t), pointer :: to(:)
    type(c_ptr) :: address, buffer, alias, event
    integer :: i

    allocate (from, source=[(i, i = 1, int(n))])
    call expect(gputopo_host_pin(device, c_loc(from), bytes, 0) == 0, "host_pin")
    call expect(gputopo_host_alloc_on(device, GPUTOPO_KIND_PINNED, GPUTOPO_NODE_NEAR, bytes, 0, &
                                      address) == 0, "host_alloc_on")
    call c_f_pointer(address, to, [n])
    to = 0
    call expect(gputopo_buffer_new(queue, 3 * bytes, 0, buffer) == 0, "buffer_new")
    call expect(gputopo_buffer_wrap(device, gputopo_buffer_get_pointer(buffer), 3 * bytes, &
                                    alias) == 0, "buffer_wrap")

    call expect(gputopo_upload(queue, buffer, bytes, c_loc(from), bytes, 0) == 0, "upload")
    call expect(gputopo_copy(queue, gputopo_place_in(buffer, 2 * bytes), &
                             gputopo_place_in(buffer, bytes), bytes, 0) == 0, "copy")
    call expect(gputopo_download(queue, address, alias, 2 * bytes, bytes, 0, event) == 0, &
                "download")
    call expect(gputopo_event_wait(event) == 0, "event_wait")
    call expect(gputopo_event_poll(event) == 1, "event_poll")
    call expect(gputopo_event_wait_for(event, 0.0_c_double) == 1, "event_wait_for")
    call expect(gputopo_event_cancel(event) < 0, "cancelling a copy that blocked")
    call expect(all(to == from), "the round trip")
    call gputopo_event_free(event)

    call expect(gputopo_upload(queue, buffer, 3 * bytes, address, bytes, 0) < 0, "past the end")
    call expect(gputopo_buffer_free(alias, c_null_ptr) == 0, "freeing the wrapped buffer")
    call expect(gputopo_buffer_free(buffer, queue) == 0, "buffer_free")
    call expect(gputopo_host_unpin(device, c_loc(from), queue) == 0, "host_unpin")
  end subroutine

  subroutine a_block_takes_a_face()
    integer(c_int32_t), target :: cube(5, 6, 7), face(6, 7)
    type(gputopo_block) :: block
    type(c_ptr) :: buffer
    integer :: i

    cube = reshape([(i, i = 1, size(cube))], shape(cube))
    face = 0
    block = gputopo_block(width=4, rows=6, planes=7, to_row_stride=4, to_plane_stride=24, &
                          from_row_stride=20, from_plane_stride=120)
    call expect(gputopo_buffer_new(queue, c_sizeof(cube), 0, buffer) == 0, "the cube's buffer")
    call expect(gputopo_upload(queue, buffer, zero, c_loc(cube), c_sizeof(cube), 0) == 0, "cube")
    call expect(gputopo_copy_block(queue, gputopo_place_at(c_loc(face)), &
                                   gputopo_place_in(buffer, 8_c_size_t), block, 0) == 0, "block")
    call expect(gputopo_queue_finish(queue) == 0, "queue_finish")
    call expect(all(face == cube(3, :, :)), "the face")
  end subroutine

  subroutine groups_sleep_and_swap()
    type(c_ptr) :: group, other, memory

    call expect(gputopo_sleep_group_new(context, 0, group) == 0, "sleep_group_new")
    call expect(gputopo_sleep_group_new(context, 0, other) == 0, "another sleep group")
    call expect(gputopo_sleep_group_alloc(group, device, bytes, 0, memory) == 0, "alloc")
    call expect(gputopo_sleep_group_sleep(other, 0) == 0, "sleep")
    call expect(gputopo_sleep_group_swap(group, other, GPUTOPO_KEEP_COPY) == 0, "swap")
    call refused(gputopo_sleep_group_alloc(group, device, bytes, 0, memory), "asleep")
    call expect(gputopo_sleep_group_wake(group, 0) == 0, "wake")
    call expect(gputopo_sleep_group_release(group, memory) == 0, "release")
    call gputopo_sleep_group_free(group)
    call gputopo_sleep_group_free(other)
  end subroutine

  subroutine files_are_fortran_streams()
    integer(c_int32_t), target :: numbers(n), found(n)
    type(gputopo_file_range) :: ranges(2)
    type(c_ptr) :: file, buffer, other, event, commit
    integer :: i, unit

    numbers = [(i, i = 1, int(n))]
    call refused(gputopo_file_open(context, "absent", GPUTOPO_READ, file), "absent")
    call expect(gputopo_file_open(context, "numbers  ", GPUTOPO_READ + GPUTOPO_WRITE + &
                                  GPUTOPO_DISCARD, file) == 0, "file_open")
    ranges = [gputopo_file_range(gputopo_place_at(c_loc(numbers(2))), 0, bytes - 4), &
              gputopo_file_range(gputopo_place_at(c_loc(numbers)), bytes - 4, 4)]
    call expect(gputopo_file_write(file, queue, ranges, 2_c_size_t, GPUTOPO_DURABLE) == 0, "write")
    call expect(gputopo_file_copy(queue, file, bytes, file, 0_c_int64_t, bytes, 0) == 0, "copy")
    call expect(gputopo_file_get_size(file) == 2 * bytes, "file_get_size")
    open (newunit=unit, file="numbers", access="stream", status="old")
    read (unit) found
    close (unit)
    call expect(all(found == cshift(numbers, 1)), "what Fortran reads")

    found = 0
    call expect(gputopo_buffer_new(queue, bytes, 0, buffer) == 0, "the file's buffer")
    ranges(1) = gputopo_file_range(gputopo_place_in(buffer, zero), bytes, bytes)
    call expect(gputopo_file_read(file, queue, ranges, 1_c_size_t, GPUTOPO_ASYNC) == 0, "read")
    call gputopo_file_free(file)
    call expect(gputopo_queue_record(queue, event) == 0, "queue_record")
    call expect(gputopo_queue_new(device, 0, other) == 0, "a second queue")
    call expect(gputopo_queue_wait_event(other, event) == 0, "queue_wait_event")
    call expect(gputopo_download(other, c_loc(found), buffer, zero, bytes, 0) == 0, "download")
    call expect(gputopo_queue_finish(other) == 0, "the second queue's finish")

    call expect(gputopo_commit_begin(context, "kept ", GPUTOPO_DURABLE, commit) == 0, "begin")
    call expect(gputopo_commit_remove(commit, "numbers ") == 0, "commit_remove")
    call expect(gputopo_commit_add(commit, "kept ", file) == 0, "commit_add")
    call expect(gputopo_file_close(file) == 0, "file_close")
    call expect(gputopo_commit_finish(commit) == 0, "commit_finish")
    call gputopo_commit_free(commit)
    call refused(gputopo_file_open(context, "numbers", GPUTOPO_WRITE + GPUTOPO_EXISTING, file), &
                 "numbers")
    call expect(all(found == cshift(numbers, 1)), "what the second queue sees")
    call gputopo_event_free(event)
    call expect(gputopo_event_wrap_cuda(device, c_null_ptr, event) < 0, "wrapping no event")
  end subroutine
end program
