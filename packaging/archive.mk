# The relocatable archive, and the npm package that carries it. Both need no library but glibc.

RELOCATABLE := $(BUILD)/relocatable
RELOCATABLE_PARTS := $(addprefix $(RELOCATABLE)/,cordon cordon-proxy cordon-bpf.so)
STATIC_LIBS = -Wl,-Bstatic,--start-group $(shell $(PKG_CONFIG) --libs $(LIBRARIES)) -Wl,--end-group,-Bdynamic -lresolv
# The linker lists the files that it reads, and archive.sh ships the notice of each.
LIST_INPUTS = -Wl,--trace >$@.inputs

.PHONY: archive npm

archive npm:
	@scripts/packages.sh install build deb $(if $(filter npm,$@),network)
	@$(SUBMAKE) $(RELOCATABLE)/$@.path
	@cat $(RELOCATABLE)/$@.path

$(RELOCATABLE)/archive.path: packaging/archive.sh $(RELOCATABLE_PARTS) $(BUILD)/cordon-gate $(STATIC_PROGRAMS) NEWS \
		$(wildcard docs/*.md policies/* packaging/*/*)
	BUILD="$(BUILD)" CC="$(CC)" $< >$@

$(RELOCATABLE)/npm.path: packaging/npm.sh $(RELOCATABLE)/archive.path
	$< "$$(cat $(RELOCATABLE)/archive.path)" >$@

$(RELOCATABLE_PARTS): packaging/archive.mk | $(RELOCATABLE)

$(RELOCATABLE):
	mkdir -p $@

# cordon and its module pass JSON objects to each other. So cordon has all of jansson, and the module none.
$(RELOCATABLE)/cordon: LIBRARIES = $(filter-out jansson,$(CORDON_LIBRARIES))
$(RELOCATABLE)/cordon: $(OBJECTS) $(VERSION_OBJECT)
	$(CC) $(CFLAGS) -pie -rdynamic $(HARDEN_LINK) -Wl,--as-needed,--exclude-libs=libz.a:libmd.a $(LDFLAGS) -o $@ \
		$(filter %.o,$^) -Wl,--whole-archive -l:libjansson.a -Wl,--no-whole-archive $(STATIC_LIBS) $(LIST_INPUTS)

$(RELOCATABLE)/cordon-proxy: LIBRARIES = $(PROXY_LIBRARIES)
$(RELOCATABLE)/cordon-proxy: $(PROXY_OBJECTS)
	$(CC) $(CFLAGS) -pie $(HARDEN_LINK) -Wl,--as-needed,--gc-sections $(LDFLAGS) -o $@ $(filter %.o,$^) \
		$(STATIC_LIBS) $(LIST_INPUTS)

# libsystemd has no static form, so the module's libraries lie beside it. Unlike DT_RUNPATH, DT_RPATH also finds theirs.
$(RELOCATABLE)/cordon-bpf.so: LIBRARIES = $(filter-out jansson,$(MODULE_LIBRARIES))
$(RELOCATABLE)/cordon-bpf.so: $(MODULE_OBJECTS) $(VERSION_OBJECT)
	$(CC) $(CFLAGS) -shared $(HARDEN_LINK) -Wl,--as-needed,-Bsymbolic,--disable-new-dtags,-rpath,'$$ORIGIN' $(LDFLAGS) \
		-o $@ $(filter %.o,$^) $(LDLIBS)
