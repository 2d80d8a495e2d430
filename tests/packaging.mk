# The Debian package, and the tests of what is installed beside the program. None needs a guest.

HOST_TESTS = $(PYTHON) -B -m pytest -q -p no:cacheprovider

.PHONY: deb test-deb test-host

deb: all
	@scripts/packages.sh install deb
	@VERSION="$(VERSION)" packaging/deb.sh

test-deb: all
	@scripts/packages.sh install deb host lintian
	$(HOST_TESTS) tests/host/package.py

test-host:
	@scripts/packages.sh install build host
	@$(SUBMAKE) all
	$(HOST_TESTS) tests/host

lint: test-host
