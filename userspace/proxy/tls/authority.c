// SPDX-License-Identifier: GPL-2.0-only
/* Makes certificates exactly as RFC 5280 asks, because some clients verify strictly. */

#include "proxy/tls/authority.h"

#include <inttypes.h>
#include <openssl/rand.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#define DAY (24L * 60 * 60)
#define LIFE_DAYS 390 /* browsers take no more than 398 */

struct authority {
	X509 *certificate;
	EVP_PKEY *key, *server_key;
};

DEFINE_CLEANUP(X509 *, X509_free)
DEFINE_CLEANUP(EVP_PKEY *, EVP_PKEY_free)
DEFINE_CLEANUP(BIO *, BIO_free)

/*
 * Makes a certificate for `key`, self-signed if `issuer` is NULL. `extensions` alternates names and
 * values.
 */
static X509 *issue(X509 *issuer, EVP_PKEY *issuer_key, EVP_PKEY *key, const char *role,
                   const char *const *extensions)
{
	_cleanup_(X509_freep) X509 *certificate = must(X509_new());
	_cleanup_free_ char *common_name = NULL;
	X509V3_CTX context = {};
	uint64_t serial;

	if (RAND_bytes((uint8_t *)&serial, sizeof(serial)) != 1)
		return NULL;
	/* Runs may nest and verifiers find an issuer by its name, so each name is unique. */
	common_name = xformat("cordon %s %016" PRIx64, role, serial);
	issuer = issuer ?: certificate;
	if (!X509_set_version(certificate, X509_VERSION_3) ||
	    !ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), serial | 1) ||
	    !X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_ASC,
	                                (uint8_t *)common_name, -1, -1, 0) ||
	    !X509_set_issuer_name(certificate, X509_get_subject_name(issuer)) ||
	    !X509_gmtime_adj(X509_getm_notBefore(certificate), -DAY) ||
	    !X509_gmtime_adj(X509_getm_notAfter(certificate), LIFE_DAYS * DAY) ||
	    !X509_set_pubkey(certificate, key))
		return NULL;

	X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
	for (; *extensions; extensions += 2) {
		X509_EXTENSION *extension =
			X509V3_EXT_nconf(NULL, &context, extensions[0], extensions[1]);
		bool added = extension && X509_add_ext(certificate, extension, -1);

		X509_EXTENSION_free(extension);
		if (!added)
			return NULL;
	}
	return X509_sign(certificate, issuer_key, EVP_sha256()) > 0 ? TAKE_PTR(certificate) : NULL;
}

/* OpenSSL's configuration file can load code, which the proxy has no use for. */
static bool start_openssl(void)
{
	return OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG, NULL);
}

/* Moves all the text in a memory BIO to `out`. Returns false if it does not fit. */
static bool take_text(BIO *memory, char *out, int size)
{
	int length = BIO_read(memory, out, size);

	if (length <= 0 || length == size)
		return false;
	out[length] = 0;
	return true;
}

/* The archive brings its own OpenSSL, which knows only where the distribution that built it has
 * them. */
static const char *find_root_file(void)
{
	const char *const files[] = {
		X509_get_default_cert_file(),
		"/etc/ssl/certs/ca-certificates.crt",                /* Debian, Ubuntu, Arch */
		"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", /* Fedora */
		"/etc/ssl/ca-bundle.pem",                            /* SUSE */
	};

	for (size_t i = 0; i < ELEMENTS(files); i++)
		if (access(files[i], F_OK) == 0)
			return files[i];
	return files[0];
}

int trust_setup_make(struct trust_setup *ret)
{
	/* clang-format off */
	static const char *const extensions[] = {
		"basicConstraints", "critical,CA:TRUE,pathlen:0",
		"keyUsage", "critical,keyCertSign,cRLSign",
		"subjectKeyIdentifier", "hash",
		NULL,
	};
	/* clang-format on */
	_cleanup_(EVP_PKEY_freep) EVP_PKEY *key = start_openssl() ? EVP_EC_gen("P-256") : NULL;
	_cleanup_(X509_freep) X509 *certificate =
		key ? issue(NULL, key, key, "CA", extensions) : NULL;
	_cleanup_(BIO_freep) BIO *memory = must(BIO_new(BIO_s_secmem()));

	if (!certificate || !PEM_write_bio_X509(memory, certificate) ||
	    !take_text(memory, ret->ca.certificate, sizeof(ret->ca.certificate)) ||
	    !PEM_write_bio_PrivateKey(memory, key, NULL, NULL, 0, NULL, NULL) ||
	    !take_text(memory, ret->ca.key, sizeof(ret->ca.key)))
		return -EIO;
	snprintf(ret->default_root_file, PATH_MAX, "%s", find_root_file());
	snprintf(ret->default_root_directory, PATH_MAX, "%s", X509_get_default_cert_dir());
	return 0;
}

int authority_load(const struct ca_pem *ca, struct authority **ret)
{
	_cleanup_(BIO_freep) BIO *certificate_text = NULL, *key_text = NULL;
	_cleanup_(EVP_PKEY_freep) EVP_PKEY *key = NULL, *server_key = NULL;
	_cleanup_(X509_freep) X509 *certificate = NULL;

	if (!start_openssl())
		return -EIO;
	certificate_text = must(BIO_new_mem_buf(ca->certificate, -1));
	key_text = must(BIO_new_mem_buf(ca->key, -1));
	certificate = PEM_read_bio_X509(certificate_text, NULL, NULL, NULL);
	key = PEM_read_bio_PrivateKey(key_text, NULL, NULL, NULL);
	server_key = EVP_EC_gen("P-256");
	if (!certificate || !key || !server_key)
		return -EIO;
	*ret = xcalloc(1, sizeof(**ret));
	**ret = (struct authority){
		.certificate = TAKE_PTR(certificate),
		.key = TAKE_PTR(key),
		.server_key = TAKE_PTR(server_key),
	};
	return 0;
}

bool authority_certify(const struct authority *authority, const char *name, SSL *tls)
{
	_cleanup_free_ char *alternative = xformat("DNS:%s", name);
	/* clang-format off */
	const char *const extensions[] = {
		"basicConstraints", "critical,CA:FALSE",
		"keyUsage", "critical,digitalSignature",
		"extendedKeyUsage", "serverAuth",
		"subjectAltName", alternative,
		"subjectKeyIdentifier", "hash",
		"authorityKeyIdentifier", "keyid:always",
		NULL,
	};
	/* clang-format on */
	_cleanup_(X509_freep) X509 *leaf = issue(authority->certificate, authority->key,
	                                         authority->server_key, "proxy", extensions);

	return leaf && SSL_use_certificate(tls, leaf) == 1 &&
	       SSL_use_PrivateKey(tls, authority->server_key) == 1;
}
