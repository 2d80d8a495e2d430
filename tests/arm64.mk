# cordon for arm64, cross-compiled, and its tests in an emulated guest. tests/vm/arm64.py has that guest.

ARM64_ROOT := $(abspath $(BUILD)/guest/root-arm64)
ARM64_BUILD := $(BUILD)/arm64/build
ARM64_CC := aarch64-linux-gnu-gcc --sysroot=$(ARM64_ROOT)
ARM64_TESTS = $(PYTHON) -B tests/run.py --kernels "$(or $(KERNEL),6.12)-arm64" --boots "$(or $(BOOT),usual)" \
	conformance --ignore=conformance/test_isolation.py $(if $(TEST),-k "$(TEST)")

.PHONY: arm64 test-arm64

arm64:
	@scripts/packages.sh install build guest test arm64 arm64-guest
	@cd tests/vm && $(PYTHON) -Bc 'import arm64; arm64.root()'
	@GOARCH=arm64 PKG_CONFIG_LIBDIR=$(ARM64_ROOT)/usr/lib/aarch64-linux-gnu/pkgconfig:$(ARM64_ROOT)/usr/share/pkgconfig \
		PKG_CONFIG_SYSROOT_DIR=$(ARM64_ROOT) $(SUBMAKE) BUILD=$(ARM64_BUILD) CC="$(ARM64_CC)" \
		all $(filter-out %-musl,$(PROGRAMS:$(BUILD)/%=$(ARM64_BUILD)/%)) $(ARM64_BUILD)/tests/probe-arm32
	@sed 's|/usr/|$(ARM64_ROOT)&|g' $(ARM64_ROOT)/usr/lib/aarch64-linux-musl/musl-gcc.specs >$(ARM64_BUILD)/musl.specs
	@aarch64-linux-gnu-gcc -specs $(ARM64_BUILD)/musl.specs $(WARNINGS) -static -o $(ARM64_BUILD)/tests/greet-musl \
		tests/programs/greet.c

test-arm64: arm64
	@cd tests/vm && $(PYTHON) -Bc 'import arm64; arm64.kernel("$(or $(KERNEL),6.12)-arm64")'
	TEST_BACKEND=bpf $(ARM64_TESTS)
	TEST_BACKEND=rootless $(ARM64_TESTS)

$(BUILD)/tests/probe-arm32: tests/programs/arm32/probe.c | $(BUILD)/tests
	$(CLANG) --target=armv7-linux-gnueabi -marm $(WARNINGS) -O2 -ffreestanding -nostdlib -static \
		--ld-path=/usr/bin/aarch64-linux-gnu-ld -o $@ $<
