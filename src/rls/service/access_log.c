/* The access log. Keys and values are escaped as in protobuf's text format. */
#include "rls/service/response.h"

enum { PASSED = 0, BLOCKED = 1, NO_RULE = 3 };

static void print_escaped(rls_bytes text)
{
    for (size_t i = 0; i < text.len; i++) {
        int byte = text.data[i];
        if (byte == '"' || byte == '\\')
            printf("\\%c", byte);
        else if (byte < ' ' || byte > '~')
            printf("\\%03o", (unsigned)byte);
        else
            putchar_unlocked(byte);
    }
}

void sen_rls_write_access_log(const struct rls_decision *decision)
{
    const Sen__RateLimitRequest *request = decision->request;
    flockfile(stdout);
    for (size_t i = 0; i < request->n_descriptors; i++) {
        const Sen__RateLimitDescriptor *descriptor = request->descriptors[i];
        const Sen__DescriptorStatus *status = decision->response.statuses[i];
        fputs("[RlsAccessLog] domain=", stdout);
        print_escaped(request->domain);
        fputs(", descriptor=", stdout);
        for (size_t j = 0; j < descriptor->n_entries; j++) {
            fputs(j ? " entries { key: \"" : "entries { key: \"", stdout);
            print_escaped(descriptor->entries[j]->key);
            fputs("\" value: \"", stdout);
            print_escaped(descriptor->entries[j]->value);
            fputs("\" }", stdout);
        }
        int verdict = status->code == RLS_OK ? PASSED : BLOCKED;
        printf(", checkStatus=%d, remaining=%u\n", decision->checks[i].rule ? verdict : NO_RULE,
               status->limit_remaining);
    }
    funlockfile(stdout);
}
