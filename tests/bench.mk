# The benchmarks of docs/performance.md: each in a guest of its own, or with HERE=1 on this host, as root.
# That of the rootless back end always runs on this host, in namespaces that it takes root to make.

BENCH ?= syscalls work footprint flood proxy
BENCH_SCRIPTS := $(basename $(notdir $(wildcard $(BENCH:%=tests/bench/%.py))))

BENCH_GUEST_syscalls := --memory 6144 --boot "count_instructions lsm=landlock,yama,apparmor,bpf"
BENCH_GUEST_work := --boot count_instructions
BENCH_GUEST_proxy := --cpus 2 --boot maxcpus=1

define run_benchmark
@$(if $(HERE),tests/bench/here,$(GUEST) $(BENCH_GUEST_$1)) '$(SCRIPT)/bench/$1.py'

endef

.PHONY: bench bench-rootless bench-proxy bench-lasting bench-log bench-isolation bench-ready bench-peers

bench: bench-ready
	$(if $(filter-out $(BENCH_SCRIPTS),$(BENCH)),$(warning There is no benchmark $(filter-out $(BENCH_SCRIPTS),$(BENCH))))
	$(foreach name,$(BENCH_SCRIPTS),$(call run_benchmark,$(name)))

bench-rootless: bench-peers
	@$(SUBMAKE) all $(BUILD)/tests/empty_gate
	tests/vm/namespaces $(CURDIR) $(BUILD)/guest/servers '$(SCRIPT)/bench/rootless.py $(ROWS)'

bench-proxy: bench-peers
	@$(SUBMAKE) all
	tests/vm/namespaces $(CURDIR) $(BUILD)/guest/servers 'TEST_BACKEND=rootless TEST_NATIVE=1 $(SCRIPT)/bench/proxy.py'

bench-lasting: ready
	tests/vm/namespaces $(CURDIR) $(BUILD)/guest/servers '$(SCRIPT)/bench/lasting_sandboxes.py $(ROWS)'

bench-log: all
	$(PYTHON) -B tests/bench/reading_logs.py $(BUILD)/cordon

bench-isolation: ready
	@cd tests/vm && $(PYTHON) -Bc 'import image; image.servers(); image.other_kernels()'
	$(if $(filter gvisor,$(ISOLATION)),,tests/vm/namespaces $(CURDIR) $(BUILD)/guest/servers 'TEST_BACKEND=rootless $(SCRIPT)/bench/other_kernels.py microvm')
	$(if $(filter microvm,$(ISOLATION)),,$(GUEST) --boot count_instructions '$(SCRIPT)/bench/other_kernels.py gvisor')

bench-ready: ready bench-peers $(BUILD)/peers/apparmor

bench-peers:
	@scripts/packages.sh install build guest test bench
	@cd tests/vm && $(PYTHON) -Bc 'import image; image.servers(); image.gvisor()'
	npm install --silent --ignore-scripts --prefix $(BUILD)/peers --cache $(BUILD)/peers/cache \
		--omit-lockfile-registry-resolved=false @anthropic-ai/sandbox-runtime

# Unpacked, since installing it would load profiles.
$(BUILD)/peers/apparmor:
	mkdir -p $(@D)
	cd $(@D) && apt-get download -qq -o APT::Sandbox::User=root apparmor && \
		dpkg-deb -x apparmor_*.deb apparmor && rm apparmor_*.deb
