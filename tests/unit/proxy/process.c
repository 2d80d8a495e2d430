// SPDX-License-Identifier: GPL-2.0-only
/*
 * The real cordon-proxy, on loopback. Each policy has an upstream proxy on loopback, so that no
 * name server is asked.
 */

#include "test.h"

#include "backend/bpf/proxy_listeners.h"
#include "base/file.h"
#include "base/process.h"
#include "host/proxy_process.h"
#include "proxy/credentials/secrets.h"
#include <openssl/ssl.h>
#include <poll.h>
#include <resolv.h>
#include <signal.h>
#include <sys/wait.h>

#define PATIENCE_SECONDS 60
#define UPSTREAM "upstream: 'http://127.0.0.1:1'"

struct started {
	struct user user;
	struct proxy_options options;
	struct proxy proxy;
	struct proxy_listener listeners[MAX_LISTENERS];
};

static void started_clear(struct started *started)
{
	proxy_clear(&started->proxy);
}

static void start_with(struct started *started, const struct ruleset *ruleset,
                       const struct secrets *secrets)
{
	_cleanup_(ancillary_data_clear) struct ancillary_data sockets = {};

	*started = (struct started){
		.user = {.uid = getuid(), .gid = getgid()},
		.options = {.ruleset = ruleset,
	                    .user = &started->user,
	                    .secrets = secrets,
	                    .open_listeners = listeners_open},
		.proxy = PROXY_NONE,
	};
	CU_ASSERT_EQUAL_FATAL(proxy_start(&started->options, &started->proxy, &sockets), 0);
	CU_ASSERT_EQUAL(listeners_identify(sockets.fds, sockets.count, 0, started->listeners), 0);
}

static void start(struct started *started, const char *policy)
{
	start_with(started, &compile(policy, NULL)->ruleset, NULL);
}

/* Only cordon-proxy adds a seccomp filter, so this also shows whether it has been executed. */
static bool is_confined(const struct started *started)
{
	_cleanup_free_ char *status = NULL, *own = NULL;

	file_read(keep(xformat("/proc/%d/status", started->proxy.pid)), 1 << 16, &status, NULL);
	file_read("/proc/self/status", 1 << 16, &own, NULL);
	ASSERT_HAS(status, "Name:\tcordon-proxy\n");
	ASSERT_HAS(status, "NoNewPrivs:\t1\n");
	ASSERT_HAS(status, "CapPrm:\t0000000000000000\n");
	CU_ASSERT(number_of(status, "Uid:") != 0);
	return number_of(status, "Seccomp_filters:") == number_of(own, "Seccomp_filters:") + 1;
}

/* Returns a socket that is connected to the proxy's IPv4 listener of that type, or an errno. */
static int dial(const struct started *started, int type)
{
	_cleanup_close_ int fd = socket(AF_INET, type | SOCK_CLOEXEC, 0);
	struct sockaddr_in address = {
		.sin_family = AF_INET,
		.sin_addr.s_addr = htonl(INADDR_LOOPBACK),
		.sin_port =
			htons(started->listeners[LISTENER_INDEX(false, type == SOCK_DGRAM)].port),
	};

	return connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ? -errno : TAKE_FD(fd);
}

static bool wait_for(int fd, short events)
{
	return poll(&(struct pollfd){.fd = fd, .events = events}, 1, 1000 * PATIENCE_SECONDS) == 1;
}

/* Returns the response code of the proxy's answer, or -1. */
static int look_up(const struct started *started, const char *name)
{
	_cleanup_close_ int fd = dial(started, SOCK_DGRAM);
	uint8_t message[NS_PACKETSZ];
	int size = res_mkquery(ns_o_query, name, ns_c_in, ns_t_a, NULL, 0, NULL, message,
	                       sizeof(message));

	if (send(fd, message, size, 0) != size || !wait_for(fd, POLLIN) ||
	    recv(fd, message, sizeof(message), 0) < NS_HFIXEDSZ)
		return -1;
	return message[3] & 0xf;
}

TEST(it_answers_and_reports_and_a_replacement_has_the_new_rules)
{
	_cleanup_(started_clear) struct started started;
	struct proxy_report report = {};

	start(&started, "network: {allow: old.test, " UPSTREAM "}");
	CU_ASSERT_EQUAL(look_up(&started, "old.test"), ns_r_noerror);
	CU_ASSERT_EQUAL(look_up(&started, "new.test"), ns_r_nxdomain);
	CU_ASSERT_EQUAL(proxy_receive(started.proxy.reports, &report), 0);
	CU_ASSERT(report.verdict == VERDICT_DENY && report.rule == BUILTIN_UNLISTED);
	ASSERT_TEXT(report.host, "new.test");

	started.options.ruleset =
		&compile("network: {allow: new.test, " UPSTREAM "}", NULL)->ruleset;
	CU_ASSERT_EQUAL(proxy_replace(&started.options, &started.proxy), 0);
	CU_ASSERT_EQUAL(look_up(&started, "new.test"), ns_r_noerror);
	CU_ASSERT_EQUAL(look_up(&started, "old.test"), ns_r_nxdomain);
	CU_ASSERT_EQUAL(proxy_receive(started.proxy.reports, &report), 0);
	ASSERT_TEXT(report.host, "old.test");

	proxy_stop(&started.proxy);
	CU_ASSERT_EQUAL(proxy_receive(started.proxy.reports, &report), -EPIPE);
}

TEST(with_secrets_it_is_confined_by_the_time_it_is_ready)
{
	struct secrets secrets = {.roots = "", .root_directories = ""};
	_cleanup_(started_clear) struct started started;
	struct trust_setup setup;

	CU_ASSERT_EQUAL_FATAL(proxy_make_ca(&(struct user){.uid = getuid()}, &setup), 0);
	secrets.ca = setup.ca;
	start_with(&started, &compile("network: {" UPSTREAM "}", NULL)->ruleset, &secrets);
	CU_ASSERT(is_confined(&started));
}

TEST(the_first_lookup_starts_it)
{
	_cleanup_(started_clear) struct started started;

	start(&started, "network: {allow: a.test, " UPSTREAM "}");
	CU_ASSERT(!is_confined(&started));
	CU_ASSERT_EQUAL(look_up(&started, "a.test"), ns_r_noerror);
	CU_ASSERT(is_confined(&started));
}

TEST(the_first_connection_starts_it)
{
	_cleanup_(started_clear) struct started started;
	_cleanup_close_ int client = -EBADF;
	struct proxy_report report = {};

	start(&started, "network: {" UPSTREAM "}");
	client = dial(&started, SOCK_STREAM);
	CU_ASSERT(client >= 0);
	CU_ASSERT(wait_for(started.proxy.reports, POLLIN) && is_confined(&started));
	CU_ASSERT_EQUAL(proxy_receive(started.proxy.reports, &report), 0);
	ASSERT_TEXT(report.detail, "no name has this address");
}

TEST(if_it_is_never_used_it_is_never_executed)
{
	_cleanup_(started_clear) struct started started;
	int answer = 0;

	start(&started, "network: {" UPSTREAM "}");
	shutdown(started.proxy.control, SHUT_WR);
	CU_ASSERT(wait_for(started.proxy.control, 0));
	CU_ASSERT_EQUAL(recv(started.proxy.control, &answer, sizeof(answer), 0), sizeof(answer));
	CU_ASSERT_EQUAL(answer, -ECANCELED);
}

TEST(it_can_be_replaced_before_its_first_use)
{
	_cleanup_(started_clear) struct started started;

	start(&started, "network: {allow: old.test, " UPSTREAM "}");
	started.options.ruleset =
		&compile("network: {allow: new.test, " UPSTREAM "}", NULL)->ruleset;
	CU_ASSERT_EQUAL(proxy_replace(&started.options, &started.proxy), 0);
	CU_ASSERT(is_confined(&started));
	CU_ASSERT_EQUAL(look_up(&started, "new.test"), ns_r_noerror);
	CU_ASSERT_EQUAL(look_up(&started, "old.test"), ns_r_nxdomain);
}

TEST(a_first_client_is_served_even_if_the_sandbox_has_ended)
{
	_cleanup_(started_clear) struct started started;
	_cleanup_close_ int client = -EBADF;
	struct proxy_report report = {};

	start(&started, "network: {" UPSTREAM "}");
	kill(started.proxy.pid, SIGSTOP);
	waitpid(started.proxy.pid, NULL, WUNTRACED);
	client = dial(&started, SOCK_STREAM);
	CU_ASSERT(client >= 0);
	shutdown(started.proxy.control, SHUT_WR);
	kill(started.proxy.pid, SIGCONT);

	CU_ASSERT(wait_for(started.proxy.control, 0));
	CU_ASSERT_EQUAL(proxy_receive(started.proxy.reports, &report), 0);
	ASSERT_TEXT(report.detail, "no name has this address");
}

static int fail_to_listen(struct ancillary_data *listeners)
{
	return -EADDRINUSE;
}

TEST(a_failure_in_the_child_is_the_callers_error)
{
	_cleanup_(proxy_clear) struct proxy proxy = PROXY_NONE;
	struct proxy_options options = {
		.ruleset = &compile("", NULL)->ruleset,
		.user = &(struct user){.uid = getuid()},
		.open_listeners = fail_to_listen,
	};
	_cleanup_free_ char *logged = NULL;

	log_capture(&logged);
	CU_ASSERT_EQUAL(proxy_start(&options, &proxy, &(struct ancillary_data){}), -EADDRINUSE);
	log_capture(NULL);
	ASSERT_HAS(logged, "cannot start the proxy: Address already in use");
}

/* Whether the proxy shows a certificate for api.test that the CA has issued. */
static bool is_issued_by(const struct started *started, const struct ca_pem *ca)
{
	_cleanup_close_ int fd = dial(started, SOCK_STREAM);
	SSL_CTX *context = SSL_CTX_new(TLS_client_method());
	SSL *tls = SSL_new(context);
	bool verified;

	put("ca.pem", ca->certificate);
	SSL_CTX_load_verify_file(context, "ca.pem");
	SSL_set_tlsext_host_name(tls, "api.test");
	SSL_set1_host(tls, "api.test");
	SSL_set_fd(tls, fd);
	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = PATIENCE_SECONDS},
	           sizeof(struct timeval));
	CU_ASSERT(SSL_connect(tls) == 1);
	verified = SSL_get0_peer_certificate(tls) && SSL_get_verify_result(tls) == X509_V_OK;
	SSL_free(tls);
	SSL_CTX_free(context);
	return verified;
}

/*
 * With no back end, a connection's destination is the listener's own address. So the hosts table
 * gives that address to a second name of the credential, which the proxy never has to look up. The
 * upstream proxy is the test's own socket, which does not listen.
 */
TEST(a_replacement_keeps_the_ca)
{
	_cleanup_close_ int upstream = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	struct sockaddr_in address = {.sin_family = AF_INET,
	                              .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
	struct secrets secrets = {.roots = "", .root_directories = ""};
	_cleanup_(started_clear) struct started started;
	struct trust_setup setup, other;
	socklen_t size = sizeof(address);
	const char *policy;

	start(&started, "");
	CU_ASSERT(bind(upstream, (struct sockaddr *)&address, size) == 0 &&
	          getsockname(upstream, (struct sockaddr *)&address, &size) == 0);
	CU_ASSERT_EQUAL_FATAL(proxy_make_ca(&started.user, &setup), 0);
	CU_ASSERT_EQUAL_FATAL(proxy_make_ca(&started.user, &other), 0);
	secrets.ca = setup.ca;
	policy = keep(xformat("network: {upstream: 'http://127.0.0.1:%u'}\n"
	                      "credentials: [{name: a, from: {env: A}, basic: u,\n"
	                      "  hosts: ['api.test:1024-65535', 'alias.test:1024-65535']}]",
	                      ntohs(address.sin_port)));
	started.options.secrets = &secrets;
	started.options.ruleset =
		&compile(policy, &(struct network_facts){.hosts = "127.0.0.1 alias.test"})->ruleset;

	for (int round = 0; round < 2; round++) {
		CU_ASSERT_EQUAL_FATAL(proxy_replace(&started.options, &started.proxy), 0);
		CU_ASSERT(is_issued_by(&started, &setup.ca));
		CU_ASSERT(!is_issued_by(&started, &other.ca));
	}
}

TEST(a_replaced_proxy_is_killed_when_it_is_too_old)
{
	static const char policy[] =
		"network: {" UPSTREAM "}\n"
		"credentials: [{name: a, from: {env: A}, basic: u, hosts: ['a.test:1024-65535']}]";
	struct network_facts facts = {.hosts = "127.0.0.1 a.test"};
	struct secrets secrets = {.roots = "", .root_directories = ""};
	_cleanup_(started_clear) struct started started;
	_cleanup_close_ int client = -EBADF;
	struct trust_setup setup;
	char byte;

	CU_ASSERT_EQUAL_FATAL(proxy_make_ca(&(struct user){.uid = getuid()}, &setup), 0);
	secrets.ca = setup.ca;
	start_with(&started, &compile(policy, &facts)->ruleset, &secrets);
	/* The proxy waits for this client's handshake. It has accepted it by the time it answers.
	 */
	client = dial(&started, SOCK_STREAM);
	CU_ASSERT_EQUAL(look_up(&started, "b.test"), ns_r_nxdomain);

	CU_ASSERT_EQUAL(proxy_replace(&started.options, &started.proxy), 0);
	CU_ASSERT_EQUAL(proxy_limit_draining(&started.proxy, 1, UINT64_MAX), 0);
	CU_ASSERT_EQUAL(started.proxy.draining.count, 1);
	CU_ASSERT_EQUAL(proxy_limit_draining(&started.proxy, 1, 0), 1);
	CU_ASSERT(wait_for(client, POLLIN) && recv(client, &byte, 1, 0) <= 0);
	CU_ASSERT(!started.proxy.draining.count && proxy_is_running(&started.proxy));
}
