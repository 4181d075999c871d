! Spins in a module procedure, called from an external one.
module thermo
  implicit none
contains
  subroutine relax(heat)
    real(8), intent(inout) :: heat
    integer :: i
    do i = 1, 1000000
      heat = heat * 0.999d0 + 1d0 / (heat + i) ! the hot line
    end do
  end subroutine relax
end module thermo

subroutine step(heat)
  use thermo
  implicit none
  real(8), intent(inout) :: heat
  call relax(heat)
  heat = heat + 1
end subroutine step

program simulate
  implicit none
  real(8) :: heat = 1
  print '(a)', 'ready'
  flush (6)
  do while (heat > 0)
    call step(heat)
  end do
end program simulate
