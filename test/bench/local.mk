# make bench [BENCH='capture scale'] [ROWS='stall cpu'] runs test/bench/bench_*.py.
BENCH = *

.PHONY: bench
bench: stage
	@cd "$(abs_srcdir)/test/bench" && for driver in $(BENCH:%=bench_%.py); do \
		STACKTALLY="$(stage)/bin/stacktally" $(PYTHON) -B "$$driver" $(ROWS) || exit; \
	done
