/* Assembling the Lua scripts from their files at build time. */

/* The one-call SHA1() would load OpenSSL's providers, which take over 2 MB. SHA1_Init does not. */
#define OPENSSL_API_COMPAT 10101
#include "cluster/redis/script.h"

#include <openssl/sha.h>

#include <endian.h>
#include <stdio.h>

#define LUA_FILE(name) ".incbin \"src/cluster/redis/lua/" #name ".lua\"\n"

/* Assigns the value that a file returns to a local variable. */
#define LUA_MODULE(variable, name)                                                                 \
    ".ascii \"local " #variable " = (function()\\n\"\n" LUA_FILE(name) ".ascii \"end)()\\n\"\n"
#define LUA_SYNC(shape) LUA_MODULE(new_limiter, shape) LUA_FILE(sync)

#define DEFINE_SCRIPT(symbol, parts)                                                               \
    __asm__(".pushsection .rodata\n.globl " #symbol "\n.hidden " #symbol "\n" #symbol ":\n" parts  \
            ".byte 0\n.popsection");                                                               \
    extern const char(symbol)[] __attribute__((visibility("hidden")))

DEFINE_SCRIPT(sen_lua_concurrency, LUA_SYNC(concurrency));
DEFINE_SCRIPT(sen_lua_window, LUA_SYNC(window));
DEFINE_SCRIPT(sen_lua_pacer, LUA_SYNC(pacer));
DEFINE_SCRIPT(sen_lua_bucket, LUA_MODULE(make_refund, refund) LUA_SYNC(bucket));
DEFINE_SCRIPT(sen_lua_burst, LUA_MODULE(make_refund, refund) LUA_SYNC(burst));
DEFINE_SCRIPT(sen_lua_quota, LUA_FILE(quota));
DEFINE_SCRIPT(sen_lua_heartbeat, LUA_FILE(heartbeat));

static_assert(SEN_TOKEN_PEEK == 0 && SEN_TOKEN_CHARGE == 2 && SEN_TOKEN_REFUND == 3,
              "the scripts hard-code these modes");
static_assert(offsetof(struct sen_sync_input, epoch) + 1 == 49 &&
                  offsetof(struct sen_sync_input, last_spent) + 1 == 105,
              "quota.lua hard-codes these positions");

void sen_redis_init_scripts(struct sen_redis_script scripts[SEN_SCRIPT_COUNT])
{
    static const char *const texts[SEN_SCRIPT_COUNT] = {
        [SEN_SHAPE_CONCURRENCY] = sen_lua_concurrency,
        [SEN_SHAPE_WINDOW] = sen_lua_window,
        [SEN_SHAPE_PACER] = sen_lua_pacer,
        [SEN_SHAPE_BUCKET] = sen_lua_bucket,
        [SEN_SHAPE_BURST] = sen_lua_burst,
        [SEN_SCRIPT_QUOTA] = sen_lua_quota,
        [SEN_SCRIPT_HEARTBEAT] = sen_lua_heartbeat,
    };

    for (unsigned id = 0; id < SEN_SCRIPT_COUNT; id++) {
        unsigned char digest[SHA_DIGEST_LENGTH];
        SHA_CTX context;
        /* These only compute in `context`, and cannot fail. */
        SHA1_Init(&context);
        SHA1_Update(&context, texts[id], strlen(texts[id]));
        SHA1_Final(digest, &context);
        scripts[id] = (struct sen_redis_script){ .text = texts[id], .id = id };
        for (size_t i = 0; i < sizeof digest; i++)
            snprintf(scripts[id].sha1 + 2 * i, 3, "%02x", digest[i]);
    }
}

void sen_copy_little_endian(void *destination, const void *source, size_t size)
{
    for (size_t offset = 0; offset < size; offset += sizeof(uint64_t)) {
        uint64_t bits;
        memcpy(&bits, (const char *)source + offset, sizeof bits);
        bits = htole64(bits);
        memcpy((char *)destination + offset, &bits, sizeof bits);
    }
}
