/*
 * An OpenSSL 3 provider whose only algorithm is TLS13-KDF. It leaves the work
 * to OpenSSL's own implementation and watches the arguments, because no libssl
 * call returns the handshake secret. Select it with "?provider=veilgate".
 */
#include <string.h>

#include <openssl/core_dispatch.h>
#include <openssl/core_names.h>
#include <openssl/crypto.h>
#include <openssl/kdf.h>
#include <openssl/params.h>
#include <openssl/provider.h>

#define PROVIDER_NAME "veilgate"

/*
 * The one way out for secrets. It runs on the thread that drives the
 * handshake. Both buffers are `size` bytes long and valid only during the call.
 */
typedef void deliver_fn(const unsigned char *hello_hash,
			const unsigned char *handshake_secret, size_t size);

static deliver_fn *deliver;

struct provider {
	/* A context without this provider, so that the fetch cannot find it. */
	OSSL_LIB_CTX *library;
	EVP_KDF *kdf;
};

/*
 * RFC 8446, 7.1: Derive-Secret(Handshake Secret, "s hs traffic",
 * ClientHello...ServerHello). libssl passes all of it in the derive call.
 */
static void watch(const OSSL_PARAM params[])
{
	static const char wanted[] = "s hs traffic";
	const OSSL_PARAM *label = OSSL_PARAM_locate_const(params, OSSL_KDF_PARAM_LABEL);
	const OSSL_PARAM *secret = OSSL_PARAM_locate_const(params, OSSL_KDF_PARAM_KEY);
	const OSSL_PARAM *hash = OSSL_PARAM_locate_const(params, OSSL_KDF_PARAM_DATA);

	if (!label || !secret || !hash || hash->data_size != secret->data_size)
		return;
	if (label->data_size != strlen(wanted) || memcmp(label->data, wanted, strlen(wanted)))
		return;
	deliver(hash->data, secret->data, secret->data_size);
}

static void *kdf_new(void *context)
{
	struct provider *provider = context;

	return EVP_KDF_CTX_new(provider->kdf);
}

static void kdf_free(void *kdf)
{
	EVP_KDF_CTX_free(kdf);
}

static int kdf_set_params(void *kdf, const OSSL_PARAM params[])
{
	return EVP_KDF_CTX_set_params(kdf, params);
}

static int kdf_derive(void *kdf, unsigned char *out, size_t size, const OSSL_PARAM params[])
{
	if (EVP_KDF_derive(kdf, out, size, params) <= 0)
		return 0;
	watch(params);
	return 1;
}

static const OSSL_DISPATCH kdf_functions[] = {
	{ OSSL_FUNC_KDF_NEWCTX, (void (*)(void))kdf_new },
	{ OSSL_FUNC_KDF_FREECTX, (void (*)(void))kdf_free },
	{ OSSL_FUNC_KDF_SET_CTX_PARAMS, (void (*)(void))kdf_set_params },
	{ OSSL_FUNC_KDF_DERIVE, (void (*)(void))kdf_derive },
	{ 0, NULL },
};

static const OSSL_ALGORITHM kdfs[] = {
	{ OSSL_KDF_NAME_TLS1_3_KDF, "provider=" PROVIDER_NAME, kdf_functions, NULL },
	{ NULL, NULL, NULL, NULL },
};

static const OSSL_ALGORITHM *provider_query(void *context, int operation, int *no_cache)
{
	(void)context;
	*no_cache = 0;
	return operation == OSSL_OP_KDF ? kdfs : NULL;
}

static void provider_free(void *context)
{
	struct provider *provider = context;

	EVP_KDF_free(provider->kdf);
	OSSL_LIB_CTX_free(provider->library);
	OPENSSL_free(provider);
}

static const OSSL_DISPATCH provider_functions[] = {
	{ OSSL_FUNC_PROVIDER_QUERY_OPERATION, (void (*)(void))provider_query },
	{ OSSL_FUNC_PROVIDER_TEARDOWN, (void (*)(void))provider_free },
	{ 0, NULL },
};

static int provider_init(const OSSL_CORE_HANDLE *handle, const OSSL_DISPATCH *core,
			 const OSSL_DISPATCH **functions, void **context)
{
	struct provider *provider = OPENSSL_zalloc(sizeof(*provider));

	(void)handle;
	(void)core;
	if (!provider)
		return 0;
	provider->library = OSSL_LIB_CTX_new();
	if (provider->library)
		provider->kdf = EVP_KDF_fetch(provider->library, OSSL_KDF_NAME_TLS1_3_KDF, NULL);
	if (!provider->kdf) {
		provider_free(provider);
		return 0;
	}
	*functions = provider_functions;
	*context = provider;
	return 1;
}

/* Loads the provider into this process for good. Call it once; 1 is success. */
int veilgate_provider_load(deliver_fn *callback)
{
	const int keep_default_provider = 1;

	deliver = callback;
	return OSSL_PROVIDER_add_builtin(NULL, PROVIDER_NAME, provider_init) &&
	       OSSL_PROVIDER_try_load(NULL, PROVIDER_NAME, keep_default_provider);
}
