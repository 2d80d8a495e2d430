# The Debian package, and the tests of how the program is built and installed.

HOST_TESTS = $(PYTHON) -B -m pytest -q -p no:cacheprovider

.PHONY: deb test-archive test-workflow test-compilers test-deb test-host test-install

deb:
	@scripts/packages.sh install build deb
	@rm -f $(BUILD)/generated/version.c
	@$(SUBMAKE) all
	@BUILD="$(BUILD)" packaging/deb.sh

test-deb:
	@scripts/packages.sh install build deb host lintian
	@$(SUBMAKE) all
	$(HOST_TESTS) tests/cli/package.py

test-archive: sdk
	@scripts/packages.sh install build guest deb host
	@$(SUBMAKE) $(RELOCATABLE)/npm.path
	@cd tests/vm && $(PYTHON) -Bc 'import image; image.bare_root("bookworm"); image.bare_root("trixie"); image.other_kernels()'
	$(GUEST) --kernel native 'TEST_BACKEND=rootless TEST_NATIVE=1 /src/tests/lib/pytest /src/tests/release/relocatable $(if $(TEST),-k "$(TEST)")'

test-workflow: $(BUILD)/guest/actionlint
	$</bin/actionlint packaging/examples/github-actions.yml

$(BUILD)/guest/actionlint:
	micromamba create --quiet --yes --prefix $(abspath $@) --channel conda-forge actionlint || { rm -rf $@; false; }

test-install:
	@scripts/packages.sh install build guest test deb
	@$(SUBMAKE) all $(RELOCATABLE)/archive.path
	$(PYTHON) -B tests/release/install.py --kernels "$(KERNEL)" $(if $(TEST),-k "$(TEST)")

test-compilers:
	@scripts/packages.sh install build guest arm64
	$(PYTHON) -B tests/release/compilers.py --kernels "$(KERNEL)" $(if $(BPF_ONLY),--bpf-only) $(COMPILERS)

test-host:
	@scripts/packages.sh install build host
	@$(SUBMAKE) all
	$(HOST_TESTS) tests/cli

lint: test-host

# A program finds cordon-proxy beside itself, so the unit tests start one with the sanitizers.
$(BUILD)/tests/unit: | $(BUILD)/tests/cordon-proxy

$(BUILD)/tests/cordon-proxy: $(BUILD)/sanitized/userspace/proxy/main.o $(SANITIZED) | $(BUILD)/tests
	$(CLANG) $(SANITIZE) -o $@ $^ $(LDLIBS)
	chmod 711 $@
