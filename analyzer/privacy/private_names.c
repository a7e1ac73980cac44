/* Learns names from paths, from the trace's checksums of them, and from this machine. */
#include "analyzer/privacy/private_names.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/utsname.h>

#include "common/base/text.h"

enum {
    MAX_IDENTITIES = 1024,
    MAX_CHECKSUMS = 32,
    MAX_NAME_BYTES = 256,
    DISTINCT_BYTES = 8, /* a name this long is removed even from within a word */
};

/* These name nobody, and the rules and findings need some of them. */
static const char common_names[] =
    "root|user|users|admin|app|ubuntu|debian|linux|localhost|nobody|runner|home|python*|torch|"
    "pytorch|cuda|nvidia|gpu|vllm|sglang|lmdeploy|llama|llava|ollama|ray|model|models|server|serve|"
    "worker|main|test|data|tmp|lib|bin|src|usr|opt|vision|transformers|max|run|load|forward";

struct checksum {
    size_t length;
    uint32_t value;
};

struct search {
    struct identities found;
    LIST(struct checksum) checksums;
    size_t host_count;
};

static bool add(struct search *search, const char *name, size_t length, const char *alias)
{
    FOR_EACH (known, search->found.all)
        if (strlen(known->name) == length && !strncmp(known->name, name, length))
            return false;
    if (length < 2 || search->found.all.count == MAX_IDENTITIES)
        return false;
    *LIST_ADD(search->found.all) = (struct identity){format("%.*s", (int)length, name), alias};
    return true;
}

static void add_user(struct search *search, const char *name, size_t length)
{
    if (!text_matches(common_names, format("%.*s", (int)length, name)))
        add(search, name, length, "USER");
}

/* A home that is also where packages are installed, as /opt/vllm, must stay for the rules. */
static void add_home(struct search *search, const char *path, size_t length)
{
    length -= length && path[length - 1] == '/';
    const char *name = text_base_name(format("%.*s", (int)length, path));
    if ((!text_matches(common_names, name) || text_matches("/root*|/home/*", path)) &&
        add(search, path, length, "/home/USER"))
        add_user(search, name, strlen(name));
}

static void add_host(struct search *search, const char *name)
{
    const char *alias = format("host-%zu", search->host_count + 1);
    if (text_matches(common_names, name) || !add(search, name, strlen(name), alias))
        return;
    search->host_count++;
    size_t length = strcspn(name, ".");
    if (length > strspn(name, "0123456789") &&
        !text_matches(common_names, format("%.*s", (int)length, name)))
        add(search, name, length, alias);
}

static bool starts_word(const char *text, const char *at)
{
    return at == text || !isalpha((unsigned char)at[-1]) || *at == '/';
}

/* As it stands, or in lower case. */
static bool has_checksum(const char *text, const struct checksum *checksum)
{
    char lower[MAX_NAME_BYTES];
    text_lower(lower, text, checksum->length);
    return record_checksum(text, checksum->length) == checksum->value ||
           record_checksum(lower, checksum->length) == checksum->value;
}

static void search_text(struct search *search, const char *text)
{
    static const char *const parents[] = {"/home/", "/Users/"};
    size_t size = strlen(text);
    for (const char *at = text; *at; at++) {
        if (!starts_word(text, at))
            continue;
        for (size_t i = 0; i < COUNT(parents); i++) {
            size_t length = strlen(parents[i]);
            size_t name = strncmp(at, parents[i], length) ? 0 : strcspn(at + length, "/ '\":;,)");
            if (name && name < MAX_NAME_BYTES && strncmp(at + length, "USER", name) != 0)
                add_home(search, at, length + name);
        }
        FOR_EACH (checksum, search->checksums) {
            if (checksum->length > size - (size_t)(at - text) ||
                isalpha((unsigned char)at[checksum->length]) || !has_checksum(at, checksum))
                continue;
            (*at == '/' ? add_home : add_user)(search, at, checksum->length);
        }
    }
}

/* Takes "HOST[:PORT][/PATH]", or several with commas between. */
static void add_addresses(struct search *search, const char *list)
{
    for (size_t length; *list; list += length + !!list[length]) {
        length = strcspn(list, ",");
        const char *host = format("%.*s", (int)length, list), *at;
        host = (at = strstr(host, "://")) ? at + 3 : host;
        host = (at = strchr(host, '@')) ? at + 1 : host;
        bool has_port = strchr(host, ':') == strrchr(host, ':');
        host = *host == '[' ? format("%.*s", (int)strcspn(host + 1, "]"), host + 1)
                            : format("%.*s", (int)strcspn(host, has_port ? ":/" : "/"), host);
        if (host[strspn(host, "0123456789")] && !text_matches("0.0.0.0|127.*|::|::1|auto|-*", host))
            add_host(search, host);
    }
}

static void search_command(struct search *search, const char *command)
{
    static const char flags[] = "--*host|--*hostname|--*addr|--*address|--*-ip|--*_ip|--*endpoint|"
                                "--*-url|--*_url|--server-name|--rpc";
    char *rest, *words = keep(strdup(command));
    const char *previous = "";
    for (const char *word; (word = strtok_r(words, " ='\"", &rest)); words = NULL) {
        if (text_matches(flags, previous) || text_matches("http://*|https://*|tcp://*", word))
            add_addresses(search, word);
        previous = word;
    }
}

static void add_checksum(struct search *search, const char *fact)
{
    char *rest;
    struct checksum checksum = {strtoul(fact, &rest, 10), 0};
    checksum.value = (uint32_t)strtoul(rest, NULL, 16);
    FOR_EACH (known, search->checksums)
        if (known->value == checksum.value)
            return;
    if (checksum.length < MAX_NAME_BYTES && search->checksums.count < MAX_CHECKSUMS)
        *LIST_ADD(search->checksums) = checksum;
}

static void add_this_machine(struct search *search)
{
    static const char *const variables[] = {"HOME", "USER", "LOGNAME", "SUDO_USER"};
    struct utsname system;
    for (size_t i = 0; i < COUNT(variables); i++) {
        const char *value = getenv(variables[i]);
        if (value)
            (*value == '/' ? add_home : add_user)(search, value, strlen(value));
    }
    if (!uname(&system))
        add_host(search, system.nodename);
}

static int longest_first(const void *left, const void *right)
{
    const struct identity *a = left, *b = right;
    return COMPARE(strlen(b->name), strlen(a->name));
}

struct identities identities_find(const struct replay *replay, const char *launch_id)
{
    struct search search = {0};
    FOR_EACH (process, replay->processes) {
        add_host(&search, process->host);
        FOR_EACH (fact, process->facts)
            if (text_matches("private=*", *fact))
                add_checksum(&search, *fact + strlen("private="));
    }
    add_this_machine(&search);
    search_text(&search, launch_id);
    FOR_EACH (process, replay->processes) {
        const struct catalog *catalog = &process->ledger->catalog;
        for (size_t id = 1; id < catalog->string_count; id++)
            search_text(&search, catalog_string(catalog, id));
        FOR_EACH (fact, process->facts) {
            search_text(&search, *fact);
            if (text_matches("command=*|config=*", *fact))
                search_command(&search, *fact);
        }
    }
    LIST_SORT(search.found.all, longest_first);
    return search.found;
}

static const struct identity *identity_at(const struct identities *identities, const char *text,
                                          const char *at)
{
    FOR_EACH (identity, identities->all) {
        size_t length = (*at | ' ') == (*identity->name | ' ') ? strlen(identity->name) : 0;
        if (!length || strncasecmp(at, identity->name, length) != 0)
            continue;
        bool is_whole =
            *at == '/'
                ? !isalnum((unsigned char)at[length]) &&
                      (at == text || !isalnum((unsigned char)at[-1]) || length >= DISTINCT_BYTES)
                : length >= DISTINCT_BYTES ||
                      (starts_word(text, at) && !isalpha((unsigned char)at[length]));
        if (is_whole)
            return identity;
    }
    return NULL;
}

const char *identities_remove(const struct identities *identities, const char *text)
{
    char *result = NULL;
    size_t size;
    FILE *out = NULL;
    const char *copied = text;
    for (const char *at = text; *at;) {
        const struct identity *identity = identity_at(identities, text, at);
        if (!identity) {
            at++;
            continue;
        }
        out = out ? out : need(open_memstream(&result, &size));
        fprintf(out, "%.*s%s", (int)(at - copied), copied, identity->alias);
        copied = at += strlen(identity->name);
    }
    if (!out)
        return text;
    fputs(copied, out);
    fclose(out);
    return keep(result);
}
