# The soak test. Each part can run alone, and all but the rootless one have a guest of their own.

SANDBOXES ?= 1000
CHURN ?= 10000
SOAK_PROGRAMS := $(addprefix $(BUILD)/soak/,subject fail_call fail_allocation.so)
SOAK_SETTINGS = $(foreach name,$(filter TEST_%,$(.VARIABLES)),$(name)="$($(name))")
# Counting instructions rules KVM out, and is otherwise the faster.
SOAK_GUEST = $(GUEST) $(if $(shell grep -lwE "vmx|svm" /proc/cpuinfo),,--boot count_instructions)

.PHONY: soak soak-scale soak-churn soak-faults soak-rootless soak-programs

soak: soak-scale soak-faults soak-churn soak-rootless

soak-scale: soak-programs
	$(SOAK_GUEST) --memory $$((2048 + 4 * $(SANDBOXES))) '$(SOAK_SETTINGS) $(SCRIPT)/soak/scale.py $(SANDBOXES)'

soak-churn: soak-programs
	$(SOAK_GUEST) '$(SOAK_SETTINGS) $(SCRIPT)/soak/churn.py $(CHURN)'

soak-faults: soak-programs
	$(SOAK_GUEST) '$(SOAK_SETTINGS) $(SCRIPT)/soak/faults.py $(FAULTS)'

soak-rootless: soak-programs
	$(PYTHON) -B tests/vm/guest.py --kernel native \
		'$(SOAK_SETTINGS) TEST_BACKEND=rootless TEST_NATIVE=1 $(SCRIPT)/soak/churn.py $(CHURN)'

soak-programs:
	@scripts/packages.sh install build guest test
	@$(SUBMAKE) all $(SOAK_PROGRAMS)

$(SOAK_PROGRAMS): | $(BUILD)/soak

$(BUILD)/soak:
	mkdir -p $@

# Static, since these two start thousands of times.
$(BUILD)/soak/subject: tests/soak/subject.c
	musl-gcc $(WARNINGS) -O2 -static -o $@ $<

$(BUILD)/soak/fail_call: tests/soak/fail_call.c tests/soak/faults.h
	$(CC) $(USER_FLAGS) -O2 -static -o $@ $<

$(BUILD)/soak/fail_allocation.so: tests/soak/fail_allocation.c tests/soak/faults.h
	$(CC) $(USER_FLAGS) -O2 -shared -fPIC -o $@ $<
