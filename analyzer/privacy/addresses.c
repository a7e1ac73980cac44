/* One function for each shape. Each looks only where a word starts, so a text is read in linear
 * time. */
#include "analyzer/privacy/addresses.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"

#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdefABCDEF"
#define LABEL_LETTERS DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-"
#define URL_ENDS " \t\n\"'<>"

enum {
    MAX_ADDRESS_BYTES = 512
};

static const char this_machine[] = "localhost|0.0.0.0|127.0.0.1|[::]|[::1]";

/* Not all that exist: many are also the suffixes of files, as py, so, sh, pt and md are. */
static const char top_domains[] =
    "com|org|net|edu|gov|mil|io|ai|co|dev|cloud|info|biz|tech|xyz|arpa|internal|intranet|intra|"
    "local|localdomain|lan|corp|home|private|example|invalid|test|svc|cluster|consul|at|au|be|br|"
    "ca|ch|cn|cz|de|dk|es|eu|fi|fr|gr|hk|hu|ie|il|in|it|jp|kr|mx|nl|no|nz|pl|ro|ru|sa|se|sg|tr|tw|"
    "ua|uk|us|vn|za";

static bool is_one_of(char c, const char *set)
{
    return c && strchr(set, c);
}

static bool follows_one_of(const char *text, const char *at, const char *set)
{
    return at > text && is_one_of(at[-1], set);
}

static bool span_matches(const char *patterns, const char *at, size_t length)
{
    char lower[16] = "";
    return length < sizeof lower && text_matches(patterns, text_lower(lower, at, length));
}

/* A password may itself hold a slash. The port stays. */
static size_t url_host(const char *text, const char *at)
{
    if (!text_follows(text, at, "://"))
        return 0;
    size_t length = strcspn(at, "/?#" URL_ENDS);
    const char *sign = memchr(at, '@', strnlen(at, MAX_ADDRESS_BYTES));
    size_t user = sign ? (size_t)(sign - at) : 0;
    if (user > strcspn(at, URL_ENDS) || (user > length && !memchr(at, ':', length)))
        user = 0;
    length = user + strcspn(at + user, "/?#);|" URL_ENDS);
    size_t port = length;
    while (port && isdigit((unsigned char)at[port - 1]))
        port--;
    return port && at[port - 1] == ':' ? port - 1 : length;
}

static size_t url_query(const char *text, const char *at)
{
    size_t key = text_follows(text, at, "?") ? strspn(at, LABEL_LETTERS "_") : 0;
    return key && at[key] == '=' ? strcspn(at, URL_ENDS) : 0;
}

/* Neither python@3.12 nor ORG/MODEL@REVISION. */
static size_t name_at_host(const char *text, const char *at)
{
    static const char letters[] = LABEL_LETTERS "._+";
    size_t name = follows_one_of(text, at, letters) ? 0 : strspn(at, letters);
    if (!name || at[name] != '@')
        return 0;
    const char *host = at + name + 1;
    size_t length = strspn(host, LABEL_LETTERS ".");
    while (length && host[length - 1] == '.')
        length--;
    bool is_version = strspn(host, DIGITS ".") >= length && length < strlen("1.1.1.1");
    bool is_revision = text_follows(text, at, "/") && !memchr(host, '.', length);
    return is_version || is_revision ? 0 : name + 1 + length;
}

/* The length of `count` groups of `digits` with the same one of `separators` between, or 0. */
static size_t groups(const char *at, const char *digits, size_t least, size_t most, int count,
                     const char *separators)
{
    const char *next = at;
    for (char separator = 0;; next++) {
        size_t length = strspn(next, digits);
        next += length;
        if (length < least || length > most)
            return 0;
        if (!--count)
            return (size_t)(next - at);
        if (separator ? *next != separator : !is_one_of(*next, separators))
            return 0;
        separator = *next;
    }
}

/* Also as in ip-10-0-0-1, but not as in libcublas.so.12.8.4.1. */
static size_t ip_version_4(const char *text, const char *at)
{
    if (!isdigit((unsigned char)*at) || follows_one_of(text, at, DIGITS) ||
        text_follows(text, at, ".so."))
        return 0;
    size_t length = groups(at, DIGITS, 1, 3, 4, ".-_");
    for (size_t i = 0; i < length; i += strspn(at + i, DIGITS) + 1)
        if (strtoul(at + i, NULL, 10) > 255)
            return 0;
    return length;
}

/* An address in use starts with four digits, unlike the C++ name c10::add. */
static size_t ip_version_6(const char *text, const char *at)
{
    char copy[INET6_ADDRSTRLEN];
    struct in6_addr address;
    if (follows_one_of(text, at, HEX_DIGITS) || !is_one_of(*at, "23fF") ||
        strspn(at, HEX_DIGITS) != 4 || at[4] != ':')
        return 0;
    snprintf(copy, sizeof copy, "%.*s", (int)sizeof copy - 1, at);
    for (size_t length = strspn(copy, HEX_DIGITS ":."); length > 4; length--) {
        copy[length] = '\0';
        if (!isalnum((unsigned char)at[length]) && inet_pton(AF_INET6, copy, &address) == 1)
            return length;
    }
    return 0;
}

static size_t hardware_address(const char *text, const char *at)
{
    if (follows_one_of(text, at, HEX_DIGITS))
        return 0;
    size_t length = groups(at, HEX_DIGITS, 2, 2, 6, ":-");
    return length ? length : groups(at, HEX_DIGITS, 4, 4, 3, ".");
}

/* More may follow, as in gpu7.acme.com-run2, but two labels alone must end the word: torch.io.read
 * is none. */
static size_t domain_name(const char *text, const char *at)
{
    if (follows_one_of(text, at - text_follows(text, at, "."), LABEL_LETTERS))
        return 0;
    size_t found = 0, end = strspn(at, LABEL_LETTERS);
    for (int labels = 2; end && at[end] == '.'; labels++) {
        const char *label = at + end + 1;
        size_t length = strspn(label, LABEL_LETTERS), word = 0;
        while (word < length && label[word] != '-')
            word++;
        bool is_last = label[length] != '_' &&
                       (label[length] != '.' || !isalnum((unsigned char)label[length + 1]));
        if ((is_last || labels > 2) && span_matches(top_domains, label, word))
            found = end + 1 + word;
        end += 1 + length;
    }
    return found;
}

/* A plain word before a number, as in step:1000, is no host; nor is a file before its line. */
static size_t host_before_port(const char *text, const char *at)
{
    size_t length =
        follows_one_of(text, at, LABEL_LETTERS "._") ? 0 : strspn(at, LABEL_LETTERS ".");
    if (!length || at[length] != ':' || !isalpha((unsigned char)*at) ||
        strcspn(at, DIGITS "-:") >= length || text_follows(at, at + length, ".py"))
        return 0;
    size_t port = strspn(at + length + 1, DIGITS);
    return (port == 4 || port == 5) && !isalpha((unsigned char)at[length + 1 + port]) ? length : 0;
}

size_t address_length(const char *text, const char *at)
{
    static size_t (*const shapes[])(const char *, const char *) = {
        url_host,     url_query,        name_at_host, ip_version_4,
        ip_version_6, hardware_address, domain_name,  host_before_port};
    size_t longest = 0;
    for (size_t i = 0; i < COUNT(shapes); i++) {
        size_t length = shapes[i](text, at);
        longest = length > longest ? length : longest;
    }
    return span_matches(this_machine, at, longest) ? 0 : longest;
}
