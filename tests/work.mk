# The large programs that only the slow tests run. Remove build/guest/work or agents to get newer ones.

AGENTS := @openai/codex@0.177.3 @anthropic-ai/claude-code@2.1.358 @google/gemini-cli@0.72.0

test-slow: $(BUILD)/guest/work $(BUILD)/guest/agents

$(BUILD)/guest/work: | ready
	$(PYTHON) -B tests/vm/work.py

$(BUILD)/guest/agents: | ready
	npm install --silent --ignore-scripts --prefix $@.part $(AGENTS)
	mv $@.part $@
