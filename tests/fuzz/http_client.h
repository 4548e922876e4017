/* A fake of libcurl's transfer functions: each request gets a scripted reply, without a socket. */
#ifndef TESTS_FUZZ_HTTP_CLIENT_H
#define TESTS_FUZZ_HTTP_CLIENT_H

/*
 * The remaining replies, separated by lines of ###. Each is a status, headers, a blank line and a
 * body; a status under 100 is a CURLcode. Each request consumes one, and the end is NULL.
 */
extern char *scripted_replies;

#endif
