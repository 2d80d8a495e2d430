# The large programs that only the slow tests run. Remove their directory in build/guest to get newer ones.

AGENTS := @openai/codex@0.177.3 @anthropic-ai/claude-code@2.1.358 @google/gemini-cli@0.72.0

NODE_TOOLS := pnpm@12.31.0 pnpm-10@npm:pnpm@10 yarn@1.22.22 @yarnpkg/cli-dist@4.19.0 \
	@modelcontextprotocol/server-filesystem@2026.8.31
# Debian lacks some of these, and its Java needs an /etc that guests do not have.
CONDA_TOOLS := uv gradle git-lfs openjdk=21 maven ccache

test-slow: $(addprefix $(BUILD)/guest/,work agents node-tools tools git)

$(BUILD)/guest/work: | ready
	$(PYTHON) -B tests/vm/work.py

$(BUILD)/guest/agents: | ready
	npm install --silent --ignore-scripts --prefix $@.part $(AGENTS)
	mv $@.part $@

$(BUILD)/guest/node-tools: | ready
	npm install --silent --ignore-scripts --prefix $@.part $(NODE_TOOLS)
	mv $@.part $@

# The current git has a prefix of its own, so that the other tools run Debian's.
$(BUILD)/guest/git: CONDA_TOOLS := git
$(BUILD)/guest/tools $(BUILD)/guest/git: | ready
	micromamba create --quiet --yes --prefix $(abspath $@) --channel conda-forge $(CONDA_TOOLS) || \
		{ rm -rf $@; false; }
