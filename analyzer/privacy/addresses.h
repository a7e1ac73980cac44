/* Knows a network or mail address by its shape. */
#pragma once

#include <stddef.h>

/* The length of the address that starts at `at` within `text`, or 0. It may be an IP or MAC
 * address, a domain name, NAME@HOST, the host of HOST:PORT, or a URL's credentials and host, or its
 * query. One that means "this machine" tells nothing, and gives 0. */
size_t address_length(const char *text, const char *at);
