# Tests, checks and demonstrations. Each of these targets first installs the packages that it lacks.

PROGRAMS := $(addprefix $(BUILD)/tests/,cost idle no_nice.bpf.o probe race shuttle starve.so swap unhooked greet-glibc greet-musl greet-c-ares greet-go)
UNIT_SOURCES := $(wildcard tests/unit/*.c tests/unit/*/*.c)
FUZZERS := $(patsubst tests/fuzz/%.c,$(BUILD)/fuzz/%,$(wildcard tests/fuzz/*.c))
FUZZ_SECONDS ?= 60

# All but the commands, built with the sanitizers and with libFuzzer's coverage.
SANITIZED := $(BUILD)/sanitized/libcordon.a

SUBMAKE = $(MAKE) --no-print-directory -s -j$$(nproc)
SCRIPT := PYTHONPATH=/src/tests/lib python3 -B /src/tests
RUN_TESTS = $(PYTHON) -B tests/run.py --kernels "$(KERNEL)" --boots "$(BOOT)"
GUEST = $(PYTHON) -B tests/vm/guest.py $(if $(KERNEL),--kernel $(lastword $(KERNEL)))

.PHONY: test test-rootless test-slow test-races test-hooks test-interfaces guest-shell demo fuzz lint ready test-programs

test: ready
	$(RUN_TESTS) $(if $(TEST),-k "$(TEST)")

test-rootless: ready
	TEST_BACKEND=rootless $(PYTHON) -B tests/run.py --kernels "$(or $(KERNEL),native)" $(if $(TEST),-k "$(TEST)")

test-slow: ready
	$(if $(KERNEL),,TEST_BACKEND=rootless $(PYTHON) -B tests/run.py --kernels native --slow $(if $(TEST),-k "$(TEST)"))
	$(RUN_TESTS) --slow $(if $(TEST),-k "$(TEST)")

test-races: ready
	TEST_TIMEOUT=7200 TEST_ATTEMPTS=500000 $(RUN_TESTS) test_races.py

test-hooks: ready
	$(GUEST) 'python3 -B /src/tests/bpf/without_hooks.py $(HOOKS)'

test-interfaces:
	@scripts/packages.sh install build guest host
	@$(SUBMAKE) all
	$(HOST_TESTS) tests/interfaces

guest-shell: ready
	$(GUEST)

demo:
	@scripts/packages.sh install build network $(if $(KERNEL)$(ISOLATION),guest)
	@$(SUBMAKE) all
	@$(if $(ISOLATION),cd tests/vm && $(PYTHON) -Bc 'import image; image.other_kernels()')
	@$(if $(KERNEL),$(GUEST) ',$(GUEST) --kernel native 'TEST_BACKEND=rootless TEST_NATIVE=1 )$(if $(ISOLATION),TEST_ISOLATION=$(ISOLATION) )$(SCRIPT)/demo/demo.py'

fuzz:
	@scripts/packages.sh install build test
	@$(SUBMAKE) $(FUZZERS)
	@for name in $(notdir $(FUZZERS)); do \
		mkdir -p $(BUILD)/fuzz/corpus/$$name; printf '%s: ' $$name; \
		$(BUILD)/fuzz/$$name -max_total_time=$(FUZZ_SECONDS) -timeout=60 -artifact_prefix=$(BUILD)/fuzz/ \
			$(BUILD)/fuzz/corpus/$$name tests/fuzz/seeds/$$name 2>$(BUILD)/fuzz/$$name.log || \
			{ tail -n 40 $(BUILD)/fuzz/$$name.log; exit 1; }; \
		tail -n 1 $(BUILD)/fuzz/$$name.log; \
	done

TIDY_USER := $(addprefix tidy/,$(wildcard userspace/*/*.c userspace/*/*/*.c scripts/*.c tests/*/*.c tests/unit/*/*.c))
TIDY_BPF := $(addprefix tidy/,$(BPF_SOURCES))

lint: check-style
	@scripts/packages.sh install build
	@$(SUBMAKE) -k $(TIDY_USER) $(TIDY_BPF)

$(TIDY_USER): tidy/%: $(SKELETON)
	clang-tidy --quiet $* -- $(USER_FLAGS) -iquote tests/unit -fno-caret-diagnostics

# The kernel's addresses are numbers to BPF, and hooks use few of their arguments.
$(TIDY_BPF): tidy/%:
	clang-tidy --quiet --checks=-performance-no-int-to-ptr,-bugprone-sizeof-expression $* -- \
		$(BPF_FLAGS) -fno-caret-diagnostics

ready:
	@scripts/packages.sh install build guest test
	@$(SUBMAKE) test-programs

test-programs: all $(PROGRAMS) $(BUILD)/tests/unit

# These compare no input, only their own numbers. Tracing that takes half of a fuzzer's time.
$(addprefix $(BUILD)/sanitized/userspace/policy/match/,automaton.o trie.o): UNTRACED := -fno-sanitize-coverage=trace-cmp

$(BUILD)/sanitized/%.o: %.c
	@mkdir -p $(@D)
	$(CLANG) $(USER_FLAGS) -iquote tests/unit $(SANITIZE) -fsanitize=fuzzer-no-link $(UNTRACED) -MMD -c -o $@ $<

$(BUILD)/sanitized/userspace/backend/bpf/load.o: $(SKELETON)

$(SANITIZED): $(patsubst %.c,$(BUILD)/sanitized/%.o,$(filter-out userspace/cli/% $(GATE_ONLY) $(SPAWNER_ONLY) $(INIT_ONLY) %/shim/main.c,$(SOURCES)))
	rm -f $@
	$(AR) qcs $@ $^

$(BUILD)/tests/unit: $(UNIT_SOURCES:%.c=$(BUILD)/sanitized/%.o) $(SANITIZED) | $(BUILD)/tests
	$(CLANG) $(SANITIZE) -o $@ $^ $(LDLIBS) -lcunit

$(FUZZERS): $(BUILD)/fuzz/%: $(BUILD)/sanitized/tests/fuzz/%.o $(SANITIZED)
	@mkdir -p $(@D)
	$(CLANG) $(SANITIZE) -fsanitize=fuzzer -o $@ $^ $(LDLIBS)

$(BUILD)/tests:
	mkdir -p $@

$(BUILD)/tests/%: tests/programs/%.c | $(BUILD)/tests
	$(CC) $(USER_FLAGS) $(CFLAGS) -o $@ $< -Wl,--as-needed -lbpf

# Static, so that starting it never waits for the host's files: a guest that idles is not counting.
$(BUILD)/tests/cost: tests/programs/cost.c | $(BUILD)/tests
	$(CC) $(USER_FLAGS) $(CFLAGS) -static -o $@ $<

$(BUILD)/tests/%.bpf.o: tests/programs/%.bpf.c | $(BUILD)/tests
	$(CLANG) $(BPF_FLAGS) -c -o $@ $<

$(BUILD)/tests/starve.so: tests/programs/starve.c | $(BUILD)/tests
	$(CC) $(USER_FLAGS) $(CFLAGS) -shared -fPIC -o $@ $<

$(BUILD)/tests/greet-glibc: tests/programs/greet.c | $(BUILD)/tests
	$(CC) $(WARNINGS) -o $@ $<

$(BUILD)/tests/greet-musl: tests/programs/greet.c | $(BUILD)/tests
	musl-gcc $(WARNINGS) -static -o $@ $<

$(BUILD)/tests/greet-c-ares: tests/programs/greet.c | $(BUILD)/tests
	$(CC) $(WARNINGS) -DWITH_C_ARES -o $@ $< -lcares

$(BUILD)/tests/greet-go: tests/programs/greet.go | $(BUILD)/tests
	CGO_ENABLED=0 GOCACHE=$(abspath $(BUILD))/go-cache go build -o $@ $<
