--  Spins in a procedure of a nested package.
with Ada.Text_IO;

procedure Names is
   Count : Natural := 0 with Volatile;

   package Guidance is
      procedure Steer with No_Inline;
   end Guidance;

   package body Guidance is
      procedure Steer is
      begin
         for Round in 1 .. 1_000_000 loop
            Count := Round;
         end loop;
      end Steer;
   end Guidance;
begin
   Ada.Text_IO.Put_Line ("ready");
   Ada.Text_IO.Flush;
   loop
      Guidance.Steer;
   end loop;
end Names;
