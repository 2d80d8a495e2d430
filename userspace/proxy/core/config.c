// SPDX-License-Identifier: GPL-2.0-only
/*
 * Theory of operation
 *
 * The format is the members' bytes, one after another, with a count before each text and vector.
 * Both programs come from one build, so it needs no names and no byte order. The transfer_*()
 * functions describe it once for both directions: each writes its argument to the stream, or fills
 * it from the stream. After the first failure they do nothing, so only the end needs a check.
 */

#include "proxy/core/config.h"

#include "policy/model/request.h"
#include "policy/model/ssh.h"
#include <assert.h>
#include <fcntl.h>
#include <sys/mman.h>

#define MAX_COUNT (64 << 20) /* of a text's bytes, or of a vector's items */

struct stream {
	FILE *file;
	bool reading, failed;
};

static void transfer_bytes(struct stream *stream, void *data, size_t size)
{
	if (!stream->failed)
		stream->failed = size != (stream->reading ? fread(data, 1, size, stream->file)
		                                          : fwrite(data, 1, size, stream->file));
}

/* `value` must hold no pointer. */
#define transfer_value(stream, value) transfer_bytes(stream, &(value), sizeof(value))

/* Returns the count that was written or read, or 0 after a failure. */
static size_t transfer_count(struct stream *stream, size_t count)
{
	transfer_value(stream, count);
	stream->failed |= count > MAX_COUNT;
	return stream->failed ? 0 : count;
}

static void transfer_text(struct stream *stream, char **text)
{
	size_t length = transfer_count(stream, stream->reading || !*text ? 0 : strlen(*text));

	if (stream->reading)
		*text = xcalloc(length + 1, 1);
	if (length)
		transfer_bytes(stream, *text, length);
}

/* Transfers a vector's count. The reader gets that many items of zeros, for the caller to fill. */
#define transfer_length(stream, vec)                                                               \
	do {                                                                                       \
		size_t count_ = transfer_count(stream, (vec)->count);                              \
		if ((stream)->reading && count_) {                                                 \
			vec_reserve(vec, count_);                                                  \
			(vec)->count = count_;                                                     \
		}                                                                                  \
	} while (0)

static void transfer_names(struct stream *stream, struct names *names)
{
	transfer_value(stream, names->synthetic_range);
	transfer_length(stream, &names->rules);
	for_each(rule, &names->rules) {
		transfer_text(stream, &rule->name);
		transfer_value(stream, rule->ports);
		transfer_value(stream, rule->rule);
		transfer_value(stream, rule->allows);
		transfer_value(stream, rule->has_credential);
		transfer_value(stream, rule->class);
	}
	transfer_length(stream, &names->classes);
	for_each(class, &names->classes) {
		transfer_length(stream, class);
		for_each(ports, class)
			transfer_value(stream, *ports);
	}
	transfer_length(stream, &names->hosts);
	for_each(host, &names->hosts) {
		transfer_text(stream, &host->name);
		transfer_value(stream, host->address);
	}
}

/*
 * Only the address ranges are sent, not the path rules before them, which can take megabytes. In
 * the reader's table the ranges start at row 1, since row 0 means "none" in a range's `outer`.
 */
static void transfer_ranges(struct stream *stream, struct tables *tables)
{
	uint32_t count = transfer_count(stream, tables->layout.ranges);

	if (stream->reading)
		*tables = (struct tables){
			.layout = {.first_range = 1, .ranges = count},
			.rows = xcalloc(count + 1, sizeof(union row)),
			.count = count + 1,
		};
	for (uint32_t first = tables->layout.first_range, i = 0; i < count; i++) {
		struct range range = tables->rows[first + i].range;

		if (range.outer)
			range.outer -= first - 1;
		transfer_value(stream, range);
		if (stream->reading)
			tables->rows[first + i].range = range;
	}
}

static void transfer_entries(struct stream *stream, entries *list)
{
	transfer_length(stream, list);
	for_each(entry, list)
		transfer_text(stream, &entry->text);
}

static void transfer_credential(struct stream *stream, struct credential *credential)
{
	static const enum field needed[] = {FIELD_NAME,        FIELD_HOSTS,      FIELD_REQUESTS,
	                                    FIELD_REPOS,       FIELD_PUSH,       FIELD_GRAPHQL,
	                                    FIELD_AWS_SERVICE, FIELD_AWS_REGION, FIELD_OAUTH_URL};

	transfer_value(stream, credential->has_requests);
	transfer_value(stream, credential->has_git);
	transfer_value(stream, credential->has_graphql);
	transfer_value(stream, credential->is_optional);
	transfer_value(stream, credential->gateway);
	for (size_t i = 0; i < ELEMENTS(needed); i++)
		transfer_entries(stream, &credential->fields[needed[i]]);
}

static void transfer_secrets(struct stream *stream, struct secrets *secrets)
{
	transfer_length(stream, &secrets->headers);
	for_each(header, &secrets->headers) {
		transfer_text(stream, &header->credential);
		transfer_text(stream, &header->name);
		transfer_text(stream, &header->value);
		transfer_value(stream, header->renewal);
		transfer_value(stream, header->expires);
	}
	transfer_length(stream, &secrets->ssh_host_keys);
	for_each(known, &secrets->ssh_host_keys) {
		transfer_text(stream, &known->host);
		transfer_text(stream, &known->key);
	}
	transfer_value(stream, secrets->has_helper);
	transfer_value(stream, secrets->ca);
	transfer_text(stream, &secrets->roots);
	transfer_text(stream, &secrets->root_directories);
}

static void transfer_config(struct stream *stream, struct proxy_config *config)
{
	struct policy *policy = &config->policy;

	transfer_value(stream, policy->mode);
	transfer_value(stream, policy->guard);
	transfer_value(stream, policy->ask_milliseconds);
	transfer_value(stream, policy->upstream);
	transfer_value(stream, policy->http_upstream);
	transfer_value(stream, policy->upstream_is_callers);
	transfer_entries(stream, &policy->lists[LIST_BYPASS]);
	transfer_entries(stream, &policy->lists[LIST_PRIVATE]);
	transfer_names(stream, &config->ruleset.names);
	transfer_ranges(stream, &config->ruleset.tables);

	transfer_length(stream, &policy->credentials);
	stream->failed |= policy->credentials.count > MAX_CREDENTIALS;
	for (size_t i = 0; !stream->failed && i < policy->credentials.count; i++) {
		transfer_credential(stream, &policy->credentials.items[i]);
		transfer_value(stream, config->credential_rules[i].number);
		transfer_text(stream, &config->credential_rules[i].name);
	}
	transfer_length(stream, &config->ssh_rules);
	for_each(rule, &config->ssh_rules) {
		transfer_value(stream, rule->number);
		transfer_text(stream, &rule->text);
		transfer_value(stream, rule->is_host);
		transfer_value(stream, rule->name);
		transfer_value(stream, rule->port);
	}
	if (transfer_count(stream, !!config->secrets)) {
		if (stream->reading)
			config->secrets = xcalloc(1, sizeof(struct secrets));
		transfer_secrets(stream, config->secrets);
	}
}

/* Transfers the whole file, through a buffer that is wiped afterwards, as stdio's own is not. */
static int transfer_file(int fd, bool reading, struct proxy_config *config)
{
	_cleanup_close_ int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	struct stream stream = {.reading = reading};
	char buffer[BUFSIZ];
	int r = 0;

	if (copy < 0 || lseek(copy, 0, SEEK_SET) < 0)
		return last_error();
	stream.file = must(fdopen(TAKE_FD(copy), reading ? "r" : "w"));
	setvbuf(stream.file, buffer, _IOFBF, sizeof(buffer));
	transfer_config(&stream, config);
	if (stream.failed || (reading && getc(stream.file) != EOF))
		r = ferror(stream.file) ? last_error() : -EBADMSG;
	if (fclose(stream.file) != 0 && !r)
		r = last_error();
	explicit_bzero(buffer, sizeof(buffer));
	return r;
}

/* The rules borrow their texts from the policy. */
static void list_ssh_rules(const struct ruleset *ruleset, struct proxy_config *config)
{
	if (!policy_has_ssh(ruleset->policy))
		return;
	for_each(rule, &ruleset->rules) {
		struct ssh_rule ssh = {
			.number = ruleset_first_rule(ruleset) + (rule - ruleset->rules.items),
			.text = rule->entry->text,
			.is_host = rule->list == LIST_SSH_HOSTS,
		};
		_cleanup_free_ char *cause = NULL;
		struct ssh_host host;

		if (ssh.is_host && ssh_host_parse(ssh.text, &host, &cause) >= 0) {
			stpcpy(ssh.name, host.name);
			ssh.port = host.port;
		}
		if (ssh.is_host || rule->list == LIST_SSH_SIGN)
			vec_push(&config->ssh_rules, ssh);
	}
}

int proxy_config_write(const struct ruleset *ruleset, const struct secrets *secrets)
{
	_cleanup_close_ int fd = memfd_create("cordon-proxy", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	_cleanup_(strings_clear) strings rule_names = {};
	/* These are shallow copies, and writing changes nothing that they point to. */
	struct proxy_config config = {
		.policy = *ruleset->policy,
		.ruleset = *ruleset,
		.secrets = (struct secrets *)secrets,
	};
	struct credential_rule *rule = config.credential_rules;
	int r;

	if (fd < 0)
		return last_error();
	assert(ruleset->policy->credentials.count <= MAX_CREDENTIALS);
	for_each(credential, &ruleset->policy->credentials) {
		rule->number = ruleset_credential_rule(ruleset, credential);
		rule->name = vec_push(&rule_names, ruleset_rule_name(ruleset, rule->number));
		rule++;
	}
	list_ssh_rules(ruleset, &config);
	r = transfer_file(fd, false, &config);
	free(config.ssh_rules.items);
	if (r < 0)
		return r;
	if (fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) < 0)
		return last_error();
	return TAKE_FD(fd);
}

int proxy_config_read(int fd, struct proxy_config **ret)
{
	_cleanup_(proxy_config_freep) struct proxy_config *config = xcalloc(1, sizeof(*config));
	int r = transfer_file(fd, true, config);

	if (r < 0)
		return r;
	config->ruleset.policy = &config->policy;
	*ret = TAKE_PTR(config);
	return 0;
}

void proxy_config_free(struct proxy_config *config)
{
	for_each(credential, &config->policy.credentials)
		credential_clear(credential);
	free(config->policy.credentials.items);
	for (int list = 0; list < LISTS; list++) {
		for_each(entry, &config->policy.lists[list])
			free(entry->text);
		free(config->policy.lists[list].items);
	}
	for (size_t i = 0; i < MAX_CREDENTIALS; i++)
		free(config->credential_rules[i].name);
	for_each(rule, &config->ssh_rules)
		free(rule->text);
	free(config->ssh_rules.items);
	names_clear(&config->ruleset.names);
	free(config->ruleset.tables.rows);
	secrets_free(config->secrets);
	explicit_bzero(&config->policy, sizeof(config->policy));
	free(config);
}
