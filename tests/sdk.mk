# The SDKs. Their tools and test dependencies go to build/sdk, and the packages to build/sdk/packages.

SDK := $(BUILD)/sdk
SDK_SOURCES := VERSION $(wildcard sdk/node/*.json sdk/node/src/*.ts sdk/python/*.toml sdk/python/cordon/*.*)

.PHONY: sdk check-sdk test-sdk

sdk: $(SDK)/packages

check-style: check-sdk
test-slow: sdk

$(SDK)/node_modules: sdk/node/package.json
	@scripts/packages.sh install network
	mkdir -p $(SDK)
	cp $< $(SDK)
	npm install --silent --ignore-scripts --no-package-lock --prefix $(SDK)
	touch $@

# tsc looks for packages above the sources, and setuptools writes beside them. So both work on a copy.
$(SDK)/source: $(SDK_SOURCES) | $(SDK)/node_modules
	@rm -rf $@
	@cp -r sdk $@
	@cp COPYING $@/node
	@cp COPYING VERSION $@/python
	@cd $@/node && npm pkg set version=$(file <VERSION)

$(SDK)/packages: $(SDK)/source
	@scripts/packages.sh install sdk
	rm -rf $@ $@.part
	mkdir $@.part
	$(SDK)/node_modules/.bin/tsc --project $</node
	cd $</node && npm pack --silent --pack-destination $(abspath $@.part) >/dev/null
	$(PYTHON) -m pip wheel --quiet --no-index --no-deps --no-build-isolation --wheel-dir $@.part $</python
	mv $@.part $@

check-sdk: $(SDK)/source
	@scripts/packages.sh install lint
	@$(SDK)/node_modules/.bin/tsc --noEmit --project $</node
	@$(SDK)/node_modules/.bin/oxlint --deny-warnings --format unix sdk/node/src tests/sdk
	@mypy --strict --no-error-summary --cache-dir $(SDK)/mypy sdk/python/cordon

test-sdk: ready sdk
	TEST_BACKEND=rootless $(PYTHON) -B tests/run.py --kernels native --slow tests/conformance/test_sdk.py
