/* IP addresses and CIDR ranges. IPv4 is stored in its IPv4-mapped form, ::ffff:a.b.c.d. */
#ifndef SEN_BASE_CIDR_H
#define SEN_BASE_CIDR_H

#include "base/bytes.h"

#include <netinet/in.h>

/* Both ends are in the range. */
struct sen_cidr {
    struct in6_addr first;
    struct in6_addr last;
};

enum sen_cidr_syntax {
    SEN_CIDR_STRICT,
    SEN_CIDR_LENIENT /* also accepts an IPv6 zone ("%eth0"), and a prefix length of over 3 digits */
};

/* Returns the number of bits in the notation of `text`: 32, 128, or 0 if it is not an address. */
unsigned sen_cidr_parse_address(sen_arg_t text, enum sen_cidr_syntax syntax,
                                struct in6_addr *address);

/* Parses "ADDRESS/PREFIX_LENGTH", or "ADDRESS" as a range of one. Returns false if malformed. */
bool sen_cidr_parse(sen_arg_t text, enum sen_cidr_syntax syntax, struct sen_cidr *range);

/* An IPv6 range that covers ::ffff:0:0/96, such as ::/0, contains every IPv4 address. */
static inline bool sen_cidr_contains(const struct sen_cidr *range, const struct in6_addr *address)
{
    return memcmp(address, &range->first, sizeof *address) >= 0 &&
           memcmp(address, &range->last, sizeof *address) <= 0;
}

#endif
