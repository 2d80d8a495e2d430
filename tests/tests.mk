# Tests, checks and demonstrations. Each of these targets first installs the packages that it lacks.

PROGRAMS := $(patsubst tests/programs/%.c,$(BUILD)/tests/%,$(wildcard tests/programs/*.c))
RUN_TESTS = $(PYTHON) -B tests/run.py --kernels "$(KERNEL)"
GUEST = $(PYTHON) -B tests/vm/guest.py $(if $(KERNEL),--kernel $(lastword $(KERNEL)))

.PHONY: test-programs
test-programs: all $(PROGRAMS)

$(BUILD)/tests/%: tests/programs/%.c
	@mkdir -p $(@D)
	$(CC) $(USER_FLAGS) $(CFLAGS) -o $@ $<
