# The example application. It stands for somebody else's program, so it has flags of its own.
example_src = $(abs_srcdir)/test/example
example_flags = -O2 -g -Wall -Wextra -D_GNU_SOURCE
example_headers = $(example_src)/bus.h $(example_src)/model.h
example_files = example/launcher example/worker \
	example/libaero.so example/libnav.so example/libthermo.so
CLEANFILES += $(example_files)

.PHONY: example
example: $(example_files)

example/launcher: $(example_src)/launcher.c $(example_headers)
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(CC) $(example_flags) -o $@ $<

example/worker: $(example_src)/worker.c $(example_headers)
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(CC) $(example_flags) -o $@ $< -ldl

example/libaero.so: $(example_src)/aero.c $(example_headers)
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(CC) $(example_flags) -shared -fPIC -s -o $@ $< -lm

example/libnav.so: $(example_src)/nav.cc $(example_headers)
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(CXX) $(example_flags) -shared -fPIC -o $@ $<

example/libthermo.so: $(example_src)/thermo.c $(example_headers)
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(CC) $(example_flags) -shared -fPIC -o $@ $<
