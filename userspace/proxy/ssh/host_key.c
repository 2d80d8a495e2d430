// SPDX-License-Identifier: GPL-2.0-only
/* Turns SSH's keys and signatures into OpenSSL's: see RFC 8709, RFC 5656 and RFC 8332. */

#include "proxy/ssh/host_key.h"

#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/param_build.h>

DEFINE_CLEANUP(BIGNUM *, BN_free)
DEFINE_CLEANUP(ECDSA_SIG *, ECDSA_SIG_free)
DEFINE_CLEANUP(EVP_MD_CTX *, EVP_MD_CTX_free)
DEFINE_CLEANUP(EVP_PKEY *, EVP_PKEY_free)
DEFINE_CLEANUP(EVP_PKEY_CTX *, EVP_PKEY_CTX_free)
DEFINE_CLEANUP(OSSL_PARAM *, OSSL_PARAM_free)
DEFINE_CLEANUP(OSSL_PARAM_BLD *, OSSL_PARAM_BLD_free)

static const struct algorithm {
	const char *signature_type, *key_type; /* in SSH's words */
	const char *family, *digest, *curve;   /* in OpenSSL's */
} algorithms[] = {
	{"ssh-ed25519", "ssh-ed25519", "ED25519"},
	{"rsa-sha2-256", "ssh-rsa", "RSA", "SHA256"},
	{"rsa-sha2-512", "ssh-rsa", "RSA", "SHA512"},
	{"ecdsa-sha2-nistp256", "ecdsa-sha2-nistp256", "EC", "SHA256", "P-256"},
	{"ecdsa-sha2-nistp384", "ecdsa-sha2-nistp384", "EC", "SHA384", "P-384"},
	{"ecdsa-sha2-nistp521", "ecdsa-sha2-nistp521", "EC", "SHA512", "P-521"},
};

static BIGNUM *read_integer(struct wire *wire)
{
	struct wire bytes = wire_string(wire);

	return must(BN_bin2bn(bytes.data, (int)bytes.size, NULL));
}

/* `key` is what follows the key's type. */
static EVP_PKEY *read_key(const struct algorithm *algorithm, struct wire key)
{
	_cleanup_(OSSL_PARAM_BLD_freep) OSSL_PARAM_BLD *builder = must(OSSL_PARAM_BLD_new());
	_cleanup_(EVP_PKEY_CTX_freep) EVP_PKEY_CTX *context =
		EVP_PKEY_CTX_new_from_name(NULL, algorithm->family, NULL);
	_cleanup_(BN_freep) BIGNUM *exponent = NULL, *modulus = NULL;
	_cleanup_(OSSL_PARAM_freep) OSSL_PARAM *parameters = NULL;
	EVP_PKEY *result = NULL;

	if (algorithm->curve) {
		wire_string(&key); /* the curve's name, which the type has given already */
		OSSL_PARAM_BLD_push_utf8_string(builder, OSSL_PKEY_PARAM_GROUP_NAME,
		                                algorithm->curve, 0);
	}
	if (streq(algorithm->family, "RSA")) {
		exponent = read_integer(&key);
		modulus = read_integer(&key);
		OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_E, exponent);
		OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_N, modulus);
	} else {
		struct wire point = wire_string(&key);

		OSSL_PARAM_BLD_push_octet_string(builder, OSSL_PKEY_PARAM_PUB_KEY, point.data,
		                                 point.size);
	}
	parameters = OSSL_PARAM_BLD_to_param(builder);
	if (wire_is_finished(&key) && context && parameters && EVP_PKEY_fromdata_init(context) == 1)
		EVP_PKEY_fromdata(context, &result, EVP_PKEY_PUBLIC_KEY, parameters);
	return result;
}

static bool verify(const struct algorithm *algorithm, EVP_PKEY *key, struct wire signature,
                   struct wire data)
{
	_cleanup_(EVP_MD_CTX_freep) EVP_MD_CTX *context = must(EVP_MD_CTX_new());

	return EVP_DigestVerifyInit_ex(context, NULL, algorithm->digest, NULL, NULL, key, NULL) ==
	               1 &&
	       EVP_DigestVerify(context, signature.data, signature.size, data.data, data.size) == 1;
}

/* SSH sends the two numbers of an ECDSA signature in its own format, and OpenSSL wants DER. */
static bool verify_ecdsa(const struct algorithm *algorithm, EVP_PKEY *key, struct wire signature,
                         struct wire data)
{
	_cleanup_(ECDSA_SIG_freep) ECDSA_SIG *pair = must(ECDSA_SIG_new());
	BIGNUM *r = read_integer(&signature), *s = read_integer(&signature);
	uint8_t *der = NULL;
	bool valid;
	int size;

	ECDSA_SIG_set0(pair, r, s);
	size = i2d_ECDSA_SIG(pair, &der);
	valid = wire_is_finished(&signature) && size > 0 &&
	        verify(algorithm, key, (struct wire){.data = der, .size = size}, data);
	OPENSSL_free(der);
	return valid;
}

bool host_key_verify(struct wire key, struct wire signature, struct wire data)
{
	struct wire key_type = wire_string(&key), signature_type = wire_string(&signature);
	struct wire value = wire_string(&signature);
	bool valid = false;

	for (const struct algorithm *each = algorithms; each < algorithms + ELEMENTS(algorithms);
	     each++) {
		_cleanup_(EVP_PKEY_freep) EVP_PKEY *public_key = NULL;

		if (wire_is(key_type, each->key_type) &&
		    wire_is(signature_type, each->signature_type))
			public_key = read_key(each, key);
		if (public_key && wire_is_finished(&signature))
			valid = (each->curve ? verify_ecdsa : verify)(each, public_key, value,
			                                              data);
	}
	ERR_clear_error();
	return valid;
}
