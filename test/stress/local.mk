STRESS_SECONDS = 600

.PHONY: stress
stress: stage
	STACKTALLY="$(stage)/bin/stacktally" $(PYTHON) -B "$(abs_srcdir)/test/stress/stress.py" \
		--seconds $(STRESS_SECONDS) $(STRESS_ARGS)
