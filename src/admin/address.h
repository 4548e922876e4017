/* Socket addresses. As in base/cidr.h, IPv4 is stored in its IPv4-mapped form. */
#ifndef SEN_ADMIN_ADDRESS_H
#define SEN_ADMIN_ADDRESS_H

#include "base/cidr.h"

#include <arpa/inet.h>

union sen_endpoint {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

static inline bool sen_address_parse(const char *text, struct in6_addr *address)
{
    return sen_cidr_parse_address(sen_arg_from_string(text), SEN_CIDR_STRICT, address) != 0;
}

/* Returns `text`. */
static inline char *sen_address_format(const struct in6_addr *address, char text[INET6_ADDRSTRLEN])
{
    if (IN6_IS_ADDR_V4MAPPED(address))
        inet_ntop(AF_INET, &address->s6_addr32[3], text, INET6_ADDRSTRLEN);
    else
        inet_ntop(AF_INET6, address, text, INET6_ADDRSTRLEN);
    return text;
}

static inline bool sen_address_is_loopback(const struct in6_addr *address)
{
    return IN6_IS_ADDR_V4MAPPED(address) ? address->s6_addr[12] == IN_LOOPBACKNET
                                         : IN6_IS_ADDR_LOOPBACK(address);
}

static inline bool sen_address_is_wildcard(const struct in6_addr *address)
{
    return IN6_IS_ADDR_V4MAPPED(address) ? address->s6_addr32[3] == 0
                                         : IN6_IS_ADDR_UNSPECIFIED(address);
}

static inline struct in6_addr sen_address_from_sockaddr(const struct sockaddr *sockaddr)
{
    const union sen_endpoint *endpoint = (const void *)sockaddr;

    if (sockaddr->sa_family != AF_INET)
        return endpoint->v6.sin6_addr;
    return (struct in6_addr){ .s6_addr32 = { 0, 0, htonl(0xFFFF), endpoint->v4.sin_addr.s_addr } };
}

/* Stores the local address of socket `fd` in `address`, and returns its port, or -1 on failure. */
static inline int sen_get_local_address(int fd, struct in6_addr *address)
{
    union sen_endpoint endpoint = { .v6 = { 0 } };

    if (getsockname(fd, &endpoint.any, &(socklen_t){ sizeof endpoint }) != 0)
        return -1;
    *address = sen_address_from_sockaddr(&endpoint.any);
    return ntohs(endpoint.v4.sin_port);
}

/* Fills in `endpoint` in the family of `address`, and returns its size. */
static inline socklen_t sen_endpoint_init(union sen_endpoint *endpoint,
                                          const struct in6_addr *address, int port)
{
    const in_port_t network_port = htons((uint16_t)port);

    if (IN6_IS_ADDR_V4MAPPED(address)) {
        endpoint->v4 = (struct sockaddr_in){ AF_INET, network_port, { address->s6_addr32[3] }, {} };
        return sizeof endpoint->v4;
    }
    endpoint->v6 = (struct sockaddr_in6){ AF_INET6, network_port, .sin6_addr = *address };
    return sizeof endpoint->v6;
}

#endif
