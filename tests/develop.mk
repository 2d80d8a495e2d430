# The targets for everyday work on the source. None of them boots a guest.

define HELP
Build
  all                    build/cordon and its other parts (the default)
  install, uninstall     under PREFIX and DESTDIR
  archive, npm           the relocatable archive, and the npm package that carries it
  deb                    the Debian package
  arm64                  cross-compile for arm64, into build/arm64
  sdk                    the packages for Node and Python, in build/sdk/packages
  compile_commands.json  the compilation database, for clangd and other tools
  generated              rewrite the manual page and completions from the table of options
  clean                  remove build/

Check, with no guest
  format                 lay out the C and Go sources
  check                  the next four; run it before each commit
  check-style            clang-format, gofmt, shellcheck and flake8; tsc, oxlint and mypy on the SDKs
  check-tidy             clang-tidy, on the C files that differ from BASE (the upstream branch, or HEAD)
  test-unit              the unit tests, under ASan and UBSan
  test-host              the command line, documentation and installer
  lint                   test-host and all linters, with clang-tidy on every file
  tidy/FILE              clang-tidy on one file
  fuzz                   each fuzzer, for FUZZ_SECONDS
  test-interfaces        look for LSM hooks and system calls that are not classified
  test-deb               check the package, with lintian too
  test-archive           try the archive, the npm package and the steps of the GitHub workflow
  test-workflow          actionlint on that workflow

Test in QEMU guests (docs/development.md has the variables)
  test                   the main suite; KERNEL, BOOT and TEST select a part
  test-rootless          the rootless back end, on this host's kernel unless KERNEL is set
  test-sdk               the SDKs and the MCP server, with the real frameworks, on this host
  test-slow              large transfers, many reloads, real tools and agents
  test-sanitizers        a sample, on a cordon built with ASan and UBSan
  test-races             the race tests, with many more attempts
  test-hooks             detach each hook, and expect its test to fail
  test-install           install, upgrade and remove cordon under systemd
  test-arm64             the conformance suite on both back ends, in an arm64 guest
  test-compilers         build with each gcc and clang, and try each build
  soak                   soak-scale, soak-churn, soak-faults and soak-rootless
  bench                  the benchmarks; BENCH selects some
  bench-rootless         that of the rootless back end, on this host; ROWS selects some
  bench-proxy            that of the proxy, on this host
  bench-lasting          that of exec, snapshots and idle sandboxes, on this host
  bench-isolation        that of a microVM on this host, and of gVisor in a guest; ISOLATION selects one
  demo                   a short demonstration on this host's kernel; with KERNEL, of BPF in a guest
  guest-shell            a root shell in a guest
endef

# Tracked and new files that match the patterns, less those that have been deleted.
source_files = $(wildcard $(shell git ls-files -co --exclude-standard $1))
C_FILES = $(call source_files,'*.c' '*.h')

BASE ?= $(shell git merge-base HEAD '@{upstream}' 2>/dev/null || echo HEAD)
CHANGED_FILES = $(shell git diff --name-only $(BASE) -- && git ls-files -o --exclude-standard)
TIDY_CHANGED = $(filter $(addprefix tidy/,$(CHANGED_FILES)),$(TIDY_USER) $(TIDY_BPF))

GENERATOR := $(BUILD)/generate-cli
GENERATED := man:packaging/man/cordon.1 bash:packaging/completion/cordon.bash zsh:packaging/completion/cordon.zsh
SHIPPED_NAMES := $(sort $(basename $(notdir $(wildcard policies/*.yaml))))

.PHONY: generated check-generated help format check check-style check-tidy test-unit compile_commands.json

help:
	@:$(info $(HELP))

format:
	@scripts/packages.sh install test lint
	@clang-format -i $(C_FILES)
	@gofmt -w tests

# One part at a time, even with -j: they share build/, and each may install packages.
check:
	@for part in check-style test-unit test-host check-tidy; do \
		echo "make $$part"; $(MAKE) --no-print-directory $$part || exit; \
	done

check-style:
	@scripts/packages.sh install test lint
	@clang-format --dry-run --Werror $(C_FILES)
	@! gofmt -l tests | grep .
	@shellcheck $$(git grep -lE --untracked '^#!.*\b(ba)?sh$$') packaging/completion/cordon.bash
	@flake8 $(call source_files,'*.py')

check-tidy:
	@scripts/packages.sh install build test lint
	@$(if $(TIDY_CHANGED),$(SUBMAKE) -k $(TIDY_CHANGED))

test-unit:
	@scripts/packages.sh install build test
	@$(SUBMAKE) $(BUILD)/tests/unit
	$(BUILD)/tests/unit

# The tables point to the commands, so the generator links all of the program but its main().
$(GENERATOR): $(BUILD)/objects/scripts/generate-cli.o $(filter-out %/main.o,$(OBJECTS)) $(VERSION_OBJECT)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LDLIBS)

# Both make each file anew. One then copies it into place, and the other fails if it differs.
generated: ACTION = cp $(GENERATOR).out
check-generated: ACTION = diff -u $(GENERATOR).out
generated check-generated: $(GENERATOR)
	@for each in $(GENERATED); do \
		$(GENERATOR) $${each%:*} $(SHIPPED_NAMES) <$${each#*:} >$(GENERATOR).out && \
			$(ACTION) $${each#*:} || exit; \
	done

compile_commands.json: $(SKELETON)
	@$(PYTHON) scripts/compile-commands.py \
		$(CC) $(USER_FLAGS) -iquote tests/unit $(CPPFLAGS) $(CFLAGS) -- \
		$(filter-out bpf/% %.bpf.c %.h,$(C_FILES)) -- \
		$(CLANG) $(BPF_FLAGS) -- $(filter bpf/%.c %.bpf.c,$(C_FILES)) >$@
