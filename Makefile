# `make` builds build/cordon. The other targets are in docs/development.md.

BUILD := build
CLANG ?= clang
BPFTOOL ?= $(firstword $(wildcard /usr/sbin/bpftool /usr/lib/linux-tools/*/bpftool) bpftool)
PYTHON := /usr/bin/python3
LIBRARIES := libbpf yaml-0.1 jansson libevent_core libevent_extra openssl \
	libnghttp2 zlib libsystemd

CFLAGS ?= -O2 -g -D_FORTIFY_SOURCE=2 -fstack-protector-strong
WARNINGS := -Wall -Wextra -Werror -Wshadow -Wformat=2 -Wvla \
	-Wno-unused-parameter -Wno-missing-field-initializers
USER_FLAGS := -std=gnu11 -D_GNU_SOURCE $(WARNINGS) -Wmissing-prototypes -iquote userspace \
	-iquote bpf -isystem $(BUILD)/generated
LDFLAGS ?= -Wl,-z,relro,-z,now,--as-needed
LDLIBS = $(shell pkg-config --libs $(LIBRARIES)) -lresolv
SANITIZE := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all

BPF_ARCH := $(patsubst x86_64,x86,$(patsubst aarch64,arm64,$(shell uname -m)))
BPF_FLAGS := -std=gnu11 -target bpf -mcpu=v3 -D__TARGET_ARCH_$(BPF_ARCH) -O2 -g $(WARNINGS) \
	-iquote vmlinux -idirafter /usr/include/$(shell uname -m)-linux-gnu

BPF_SOURCES := bpf/maps.c $(filter-out bpf/maps.c,$(sort $(wildcard bpf/*.c)))
SOURCES := $(sort $(wildcard userspace/*/*.c)) $(BUILD)/generated/shipped.c
SKELETON := $(BUILD)/generated/cordon.skel.h

.DELETE_ON_ERROR:
.PHONY: all clean install uninstall packages

all: $(BUILD)/cordon

packages:
	@scripts/packages.sh check build

$(BUILD)/cordon: $(SOURCES:%.c=$(BUILD)/objects/%.o)
	$(CC) $(CFLAGS) -pie $(LDFLAGS) -o $@ $^ $(LDLIBS)

$(BUILD)/objects/%.o: %.c | packages
	@mkdir -p $(@D)
	$(CC) $(USER_FLAGS) $(CPPFLAGS) $(CFLAGS) -fPIE -MMD -c -o $@ $<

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

$(BUILD)/objects/userspace/kernel/load.o: $(SKELETON)

$(BUILD)/generated/shipped.c: scripts/embed-policies.sh $(wildcard policies/*.yaml)
	@mkdir -p $(@D)
	$^ >$@

install: all
install uninstall:
	PREFIX="$(PREFIX)" DESTDIR="$(DESTDIR)" packaging/install.sh $@

clean:
	rm -rf $(BUILD)

include tests/tests.mk $(filter-out tests/tests.mk,$(wildcard tests/*.mk))

# A header that has gone is no reason to stop.
%.h: ;

-include $(shell find $(BUILD)/objects $(BUILD)/bpf $(BUILD)/sanitized -name '*.d' 2>/dev/null)
