/* Parsing IP addresses and CIDR ranges. */
#include "base/cidr.h"

#include <arpa/inet.h>

enum { IPV4_BITS = 32, IPV6_BITS = 128, MAX_STRICT_PREFIX_DIGITS = 3 };

unsigned sen_cidr_parse_address(sen_arg_t text, enum sen_cidr_syntax syntax,
                                struct in6_addr *address)
{
    const char *zone = syntax == SEN_CIDR_LENIENT ? memchr(text.data, '%', text.size) : nullptr;
    if (zone && memchr(text.data, ':', text.size))
        text.size = (size_t)(zone - (const char *)text.data);

    char string[INET6_ADDRSTRLEN];
    if (text.size >= sizeof string || memchr(text.data, '\0', text.size))
        return 0;
    memcpy(string, text.data, text.size);
    string[text.size] = '\0';

    *address = (struct in6_addr){ .s6_addr = { [10] = 0xFF, [11] = 0xFF } };
    if (inet_pton(AF_INET, string, &address->s6_addr32[3]) == 1)
        return IPV4_BITS;
    return inet_pton(AF_INET6, string, address) == 1 ? IPV6_BITS : 0;
}

bool sen_cidr_parse(sen_arg_t text, enum sen_cidr_syntax syntax, struct sen_cidr *range)
{
    const char *start = text.data;
    const char *end = start + text.size;
    const char *slash = memchr(start, '/', text.size);
    const sen_arg_t address = { start, (size_t)((slash ? slash : end) - start) };
    const unsigned address_bits = sen_cidr_parse_address(address, syntax, &range->first);
    const ptrdiff_t digit_count = slash ? end - slash - 1 : 0;
    if (address_bits == 0 || (slash && digit_count == 0) ||
        (syntax == SEN_CIDR_STRICT && digit_count > MAX_STRICT_PREFIX_DIGITS))
        return false;

    unsigned prefix_length = slash ? 0 : address_bits;
    for (const char *digit = end - digit_count; digit < end; digit++) {
        prefix_length = 10 * prefix_length + (unsigned)(*digit - '0');
        if (*digit < '0' || *digit > '9' || prefix_length > address_bits)
            return false;
    }
    range->last = range->first;
    for (unsigned bit = IPV6_BITS - address_bits + prefix_length; bit < IPV6_BITS; bit++) {
        const uint8_t mask = (uint8_t)(0x80U >> bit % 8);
        range->first.s6_addr[bit / 8] &= (uint8_t)~mask;
        range->last.s6_addr[bit / 8] |= mask;
    }
    return true;
}
