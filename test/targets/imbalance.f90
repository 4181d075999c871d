! MPI + OpenMP with a known imbalance: rank 2 computes three times as long as the others, and in
! each rank thread 1 computes twice as long as thread 0. The clock bounds the work, so that it holds
! on a machine with fewer cores than threads.
module physics
  use omp_lib
  implicit none
  real(8) :: state(1000) = 1
  !$omp threadprivate(state)
contains
  subroutine relax(seconds)
    real(8), intent(in) :: seconds
    real(8) :: finish
    integer :: i

    finish = omp_get_wtime() + seconds
    do while (omp_get_wtime() < finish)
      do i = 1, 100000
        state(2 + mod(i, 999)) = 1 / (1 + state(1 + mod(i, 999)))
      end do
    end do
  end subroutine
end module

program imbalance
  use mpi
  use physics
  implicit none
  integer :: rank, provided, error, step

  call MPI_Init_thread(MPI_THREAD_FUNNELED, provided, error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  do step = 1, 2
    !$omp parallel num_threads(2)
    call relax(merge(0.6d0, 0.2d0, rank == 2) * (1 + omp_get_thread_num()))
    !$omp end parallel
    call MPI_Allreduce(MPI_IN_PLACE, state, 1, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
  end do
  call MPI_Finalize(error)
end program
