# `make` builds cordon and its other parts in build/. `make help` lists the other targets.

BUILD := build
CLANG ?= clang
CC_FOR_BUILD ?= cc
BPFTOOL ?= $(firstword $(wildcard /usr/sbin/bpftool /usr/lib/linux-tools/*/bpftool) bpftool)
PKG_CONFIG ?= pkg-config
PYTHON := /usr/bin/python3
CORDON_LIBRARIES := yaml-0.1 jansson zlib libmd
MODULE_LIBRARIES := libbpf libsystemd jansson
PROXY_LIBRARIES := libevent_core libevent_extra openssl libnghttp2 libcares jansson zlib libseccomp

CFLAGS ?= -O2 -g
WERROR ?= -Werror
WARNINGS := -Wall -Wextra $(WERROR) -Wshadow -Wformat=2 -Wvla \
	-Wno-unused-parameter -Wno-missing-field-initializers
USER_FLAGS := -std=gnu11 -D_GNU_SOURCE $(WARNINGS) -Wmissing-prototypes -iquote userspace \
	-iquote bpf/include -isystem $(BUILD)/generated
# Test programs link with all the libraries. Each of cordon's own programs narrows this list.
LIBRARIES = $(CORDON_LIBRARIES) $(MODULE_LIBRARIES) $(PROXY_LIBRARIES)
LDLIBS = $(shell $(PKG_CONFIG) --libs $(LIBRARIES)) -lresolv
SANITIZE := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all

# The caller's flags add to these. Fortify needs the optimizer, and must not be defined twice.
PREDEFINED := $(shell $(CC) -O2 $(CPPFLAGS) $(CFLAGS) -dM -E -x c /dev/null 2>/dev/null | \
	grep -owE '__OPTIMIZE__|_FORTIFY_SOURCE')
HARDEN := -O2 -fPIE -fstack-protector-strong \
	$(if $(filter _FORTIFY_SOURCE,$(PREDEFINED)),,$(if $(PREDEFINED),-D_FORTIFY_SOURCE=2))
HARDEN_LINK := -Wl,-z,relro,-z,now,-z,noexecstack

MACHINE ?= $(firstword $(subst -, ,$(shell $(CC) -dumpmachine 2>/dev/null)))
BPF_ARCH := $(patsubst x86_64,x86,$(patsubst aarch64,arm64,$(MACHINE)))
# New clangs warn of BPF_CORE_READ() as libbpf 1.1 has it, and old ones of that warning's name.
BPF_FLAGS := -std=gnu11 -target bpf -mcpu=v3 -D__TARGET_ARCH_$(BPF_ARCH) -O2 -g $(WARNINGS) \
	-Wno-unknown-warning-option -Wno-default-const-init-var-unsafe -fdebug-compilation-dir=. \
	-iquote bpf -iquote bpf/include -iquote vmlinux -idirafter /usr/include/$(MACHINE)-linux-gnu -idirafter /usr/$(MACHINE)-linux-gnu/include

BPF_SOURCES := bpf/core/maps.c $(filter-out bpf/core/maps.c,$(sort $(wildcard bpf/*/*.c)))

# cordon has only those parts of proxy/ that configure the proxy and read its results. The proxy takes
# what it uses from base/ and policy/, and the linker drops the rest.
PROXY_SHARED := $(addprefix userspace/proxy/,core/config.c credentials/secrets.c dns/synthetic.c)
PROXY_ONLY := $(filter-out $(PROXY_SHARED),$(wildcard userspace/proxy/*.c userspace/proxy/*/*.c))
SOURCES := $(sort $(wildcard userspace/*/*.c userspace/*/*/*.c)) $(BUILD)/generated/shipped.c \
	$(BUILD)/generated/filters.c

# cordon-bpf.so has the daemon, and all of backend/bpf/ that the daemon's clients do not need.
BPF_CLIENT := $(patsubst %,userspace/backend/bpf/%.c,admin checked_calls daemon_client daemon_protocol module \
	proxy_listeners sandbox sandbox_daemon)
MODULE_SOURCES := $(filter-out $(BPF_CLIENT),$(filter userspace/backend/bpf/% userspace/daemon/%,$(SOURCES)))
MODULE_OBJECTS := $(MODULE_SOURCES:%.c=$(BUILD)/objects/%.o)

# cordon shares two files with the gate, and one of the two seccomp programs.
FILTERS := $(BUILD)/generated/filters.c
GATE_ONLY := $(filter-out %/inode_set.c %/process_tree.c,$(wildcard userspace/gate/*.c))
GATE_SOURCES := $(wildcard userspace/gate/*.c userspace/checked/*.c userspace/base/*.c) userspace/policy/resolve/folding.c $(FILTERS)
GATE_OBJECTS := $(GATE_SOURCES:%.c=$(BUILD)/objects/%.o)

SPAWNER_ONLY := $(wildcard userspace/spawner/*.c)
SPAWNER_OBJECTS := $(patsubst %.c,$(BUILD)/objects/%.o,$(SPAWNER_ONLY) $(wildcard userspace/base/*.c))

# With --isolation, the shim runs in the sandbox, and init on the other kernel.
LINK_SOURCES := $(wildcard userspace/isolation/link/*.c userspace/base/*.c)
SHIM_ONLY := $(wildcard userspace/isolation/shim/*.c)
INIT_ONLY := $(wildcard userspace/isolation/init/*.c)
SHIM_OBJECTS := $(patsubst %.c,$(BUILD)/objects/%.o,$(SHIM_ONLY) $(LINK_SOURCES) $(wildcard userspace/spawner/caller/*.c))
INIT_OBJECTS := $(patsubst %.c,$(BUILD)/objects/%.o,$(INIT_ONLY) $(LINK_SOURCES) $(filter-out %/main.c,$(SPAWNER_ONLY)) \
	userspace/checked/caller.c)
STATIC_PROGRAMS := $(addprefix $(BUILD)/cordon-,spawner shim init)
STATIC_ONLY := $(SPAWNER_ONLY) $(SHIM_ONLY) $(INIT_ONLY) $(filter-out %/settings.c,$(wildcard userspace/isolation/link/*.c))

CORDON_SOURCES := $(filter-out $(STATIC_ONLY) $(PROXY_ONLY) $(MODULE_SOURCES) $(GATE_ONLY),$(SOURCES))
PROXY_SOURCES := $(sort $(PROXY_ONLY) $(PROXY_SHARED) $(wildcard userspace/base/*.c) \
	$(filter-out userspace/policy/parse/% %/registry.c,$(wildcard userspace/policy/*/*.c)))
OBJECTS := $(CORDON_SOURCES:%.c=$(BUILD)/objects/%.o)
PROXY_OBJECTS := $(PROXY_SOURCES:%.c=$(BUILD)/objects/%.o)
VERSION_OBJECT := $(BUILD)/objects/$(BUILD)/generated/version.o
SKELETON := $(BUILD)/generated/cordon.skel.h

.DELETE_ON_ERROR:
.PHONY: all clean install uninstall packages

all: $(BUILD)/cordon

packages:
	@scripts/packages.sh check build

# cordon is of no use without its other parts. With -rdynamic, cordon-bpf.so can call into it.
$(BUILD)/cordon: LIBRARIES = $(CORDON_LIBRARIES)
$(BUILD)/cordon: $(OBJECTS) $(VERSION_OBJECT) | $(BUILD)/cordon-proxy $(BUILD)/cordon-gate $(BUILD)/cordon-bpf.so \
		$(STATIC_PROGRAMS)
	$(CC) $(CFLAGS) -pie -rdynamic $(HARDEN_LINK) -Wl,--as-needed $(LDFLAGS) -o $@ $^ $(LDLIBS)

# With -Bsymbolic, no library that has a function of the same name can replace one of the module's.
$(BUILD)/cordon-bpf.so: LIBRARIES = $(MODULE_LIBRARIES)
$(BUILD)/cordon-bpf.so: $(MODULE_OBJECTS) $(VERSION_OBJECT)
	$(CC) $(CFLAGS) -shared $(HARDEN_LINK) -Wl,--as-needed,-Bsymbolic $(LDFLAGS) -o $@ $^ $(LDLIBS)

$(MODULE_OBJECTS) $(VERSION_OBJECT): private PIC := -fPIC

# A process that cannot read its executable is not dumpable, from the exec on.
$(BUILD)/cordon-proxy: LIBRARIES = $(PROXY_LIBRARIES)
$(BUILD)/cordon-proxy: $(PROXY_OBJECTS)
	$(CC) $(CFLAGS) -pie $(HARDEN_LINK) -Wl,--as-needed,--gc-sections $(LDFLAGS) -o $@ $^ $(LDLIBS)
	chmod 711 $@

$(BUILD)/cordon-gate: $(GATE_OBJECTS)
	$(CC) $(CFLAGS) -pie $(HARDEN_LINK) -Wl,--as-needed,--gc-sections $(LDFLAGS) -o $@ $^

# These run inside a sandbox, whose policy need not let them read any library.
$(BUILD)/cordon-spawner: $(SPAWNER_OBJECTS)
$(BUILD)/cordon-shim: $(SHIM_OBJECTS)
$(BUILD)/cordon-init: $(INIT_OBJECTS)
$(STATIC_PROGRAMS):
	$(CC) $(CFLAGS) -static-pie $(HARDEN_LINK) -Wl,--gc-sections $(LDFLAGS) -o $@ $^

$(BUILD)/generate-filters: scripts/generate-filters.c userspace/checked/protocol.h | packages
	@mkdir -p $(@D)
	$(CC_FOR_BUILD) -std=gnu11 -D_GNU_SOURCE $(WARNINGS) -iquote userspace -o $@ $< -lseccomp

$(FILTERS): $(BUILD)/generate-filters
	@mkdir -p $(@D)
	$< $(MACHINE) >$@

# The proxy and the module do not link if these were compiled with other flags.
$(PROXY_OBJECTS) $(MODULE_OBJECTS): Makefile

$(BUILD)/objects/%.o: %.c | packages
	@mkdir -p $(@D)
	$(CC) $(USER_FLAGS) $(HARDEN) -ffunction-sections -fdata-sections $(CPPFLAGS) $(CFLAGS) $(PIC) -MMD -c -o $@ $<

# Linux 6.1 refuses a loop that falls through into its own head, as clang likes to lay them out.
$(BUILD)/bpf/%.o: bpf/%.c | packages
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -mllvm -disable-block-placement -MMD -c -o $@ $<

$(BUILD)/cordon.bpf.o: $(BPF_SOURCES:%.c=$(BUILD)/%.o)
	$(BPFTOOL) gen object $@ $^

# The digest names the pinned programs, so that another build knows to replace them.
$(SKELETON): $(BUILD)/cordon.bpf.o
	@mkdir -p $(@D)
	$(BPFTOOL) gen skeleton $< name cordon_bpf >$@
	echo "#define CORDON_BPF_DIGEST \"$$(sha256sum <$< | cut -c1-16)\"" >>$@

$(BUILD)/objects/userspace/backend/bpf/load.o: $(SKELETON)

$(BUILD)/generated/shipped.c: scripts/embed-policies.sh $(wildcard policies/*.yaml)
	@mkdir -p $(@D)
	$^ >$@

# Stamped only when the program has changed, so that `sudo make install` builds nothing.
$(BUILD)/generated/version.c: scripts/stamp-version.sh VERSION $(OBJECTS) $(MODULE_OBJECTS)
	@mkdir -p $(@D)
	@VERSION="$(VERSION)" $< $(filter %.o,$^) >$@

install: all
install uninstall:
	BUILD="$(BUILD)" PREFIX="$(PREFIX)" DESTDIR="$(DESTDIR)" packaging/install.sh $@

clean:
	rm -rf $(BUILD)

include packaging/archive.mk tests/tests.mk $(filter-out tests/tests.mk,$(wildcard tests/*.mk))

# A header that has gone is no reason to stop.
%.h: ;

-include $(shell find $(BUILD)/objects $(BUILD)/bpf $(BUILD)/sanitized -name '*.d' 2>/dev/null)
