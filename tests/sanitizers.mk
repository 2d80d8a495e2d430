# cordon itself under ASan and UBSan, and a sample of the tests on it.

SANITIZED_CLI_TESTS := tests/cli/test_git_locks.py tests/cli/test_saved.py
SANITIZED_OBJECTS := $(patsubst %.c,$(BUILD)/sanitized/%.o,$(CORDON_SOURCES) tests/programs/sanitizer_options.c)
SANITIZED_MODULE_OBJECTS := $(MODULE_SOURCES:%.c=$(BUILD)/sanitized/%.o)

.PHONY: test-sanitizers

test-sanitizers: ready
	@$(SUBMAKE) $(BUILD)/sanitized/cordon
	TEST_BUILD=$(BUILD)/sanitized $(HOST_TESTS) $(SANITIZED_CLI_TESTS)
	TEST_BUILD=$(BUILD)/sanitized $(PYTHON) -B tests/run.py --kernels "$(KERNEL)" --sanitizers

# From the objects that the unit tests and the fuzzers use.
$(BUILD)/sanitized/cordon: $(SANITIZED_OBJECTS) $(VERSION_OBJECT) | \
		$(addprefix $(BUILD)/sanitized/cordon-,bpf.so gate proxy spawner shim init)
	$(CLANG) $(SANITIZE) -rdynamic -Wl,--as-needed -o $@ $^ $(LDLIBS)

$(BUILD)/sanitized/cordon-bpf.so: $(SANITIZED_MODULE_OBJECTS) $(VERSION_OBJECT)
	$(CLANG) $(SANITIZE) -shared -Wl,--as-needed,-Bsymbolic -o $@ $^ $(LDLIBS)

$(SANITIZED_MODULE_OBJECTS): private USER_FLAGS += -fPIC
$(SANITIZED_MODULE_OBJECTS): tests/sanitizers.mk

# The ordinary gate and proxy: their seccomp filters forbid system calls that the sanitizers make.
# The others are linked statically, which the sanitizers do not allow.
$(addprefix $(BUILD)/sanitized/cordon-,gate proxy spawner shim init): $(BUILD)/sanitized/%: $(BUILD)/%
	@mkdir -p $(@D)
	cp -p $< $@
